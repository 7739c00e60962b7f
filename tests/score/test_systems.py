"""Suggestions from the packaged table, and the reading of a user's."""

import pytest

from rfgrn.errors import InputError
from rfgrn.radio.names import family
from rfgrn.score.results import Signal
from rfgrn.score.systems import load_systems, suggest

TABLE = "name,modulation,symbol_rate_hz,duration_s,frequency_hz\nBuoy,2GFSK,3300 or 6600,20-40ms,401-402M\n"


def signal(label, bandwidth_hz, rate_hz=None, frequency_hz=None, duration_s=1.0, **parameters):
    return Signal(
        0, duration_s, 1000, bandwidth_hz, 20, label, family(label), 0.9, frequency_hz, rate_hz,
        0, 1000, 0, 0.1, None, 0, (), parameters=parameters,
    )  # fmt: skip


def loaded(tmp_path, text):
    (tmp_path / "own.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_systems(tmp_path / "own.csv")


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        (signal("4FSK", 7800, 4801, levels=4, shift_hz=1290), ("DMR", "P25")),
        (signal("CPFSK", 260, 45.5, 14.08e6, levels=2, shift_hz=171), ("RTTY 45/170",)),
        (signal("chirp", 128e3, 244, spreading_factor=9), ("LoRa SF9",)),
        (signal("pulse", 2e6, None, 1090e6, 120e-6), ("ADS-B (Mode S)",)),
        (signal("OFDM", 1.5e6, subcarrier_spacing_hz=1001), ("DAB",)),
        (signal("WBFM", 120e3, None, 1000, stereo_pilot_hz=19_000), ("FM broadcast",)),
        (signal("OOK", 80, 20, coding="morse"), ("Morse",)),
    ],
)
def test_well_known_figures_name_their_system(heard, expected):
    assert suggest(heard, load_systems()) == expected


def test_the_frequency_tells_like_systems_apart():
    def at(frequency_hz):
        return suggest(
            signal("GFSK", 10e3, 9600, frequency_hz, 0.026, levels=2, shift_hz=4800), load_systems()
        )

    assert at(162.025e6) == ("AIS",)
    assert at(437e6)[0] == "AX.25 at 9600 baud"


@pytest.mark.parametrize(
    "heard",
    [
        signal("4FSK", 7800),
        signal("OFDM", 9e6, None, 800e6),
        signal("QPSK", 6e3, 5000, 450e6),
        signal("GFSK", None),
        signal("unknown", 7800, 4800, 446e6),
    ],
)
def test_thin_or_contrary_evidence_gives_no_suggestion(heard):
    assert suggest(heard, load_systems()) == ()


def test_every_packaged_row_has_a_source():
    assert len({system.name for system in load_systems()}) >= 60
    assert all(system.source for system in load_systems())


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffOur fleet\r\n\r\n" + TABLE.replace(",", ";").replace("\n", ";\r\n") + ";;;;\r\n",
        "Name\tModulation\tSymbol rate (Hz)\tDuration\tFrequency\n"
        "Buoy\tgfsk\t3,3 kBd | 6,600\t0,02 to 0,04\t401 MHz – 4.02e8",
    ],
)
def test_a_users_table_is_read_as_it_was_meant(tmp_path, text):
    table = loaded(tmp_path, text)
    assert table[0].numbers == {
        "symbol_rate_hz": ((3300, 3300), (6600, 6600)),
        "duration_s": (pytest.approx((0.02, 0.04)),),
        "frequency_hz": ((401e6, 402e6),),
    }
    assert table[1:] == load_systems()
    assert suggest(signal("GFSK", 7e3, 6600, 401.5e6, 0.03), table) == ("Buoy",)


def test_a_users_row_replaces_the_packaged_rows_of_its_name(tmp_path):
    table = loaded(tmp_path, TABLE.replace("Buoy", "P25"))
    assert [system.modulations for system in table if system.name == "P25"] == [("GFSK",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        (TABLE.split("\n")[0], "has no row"),
        (TABLE.replace("duration_s", "colour"), "column 'colour' that is not known"),
        (TABLE.replace("duration_s", "frequency"), "twice"),
        (TABLE.replace("2GFSK", "wobble"), "line 2: 'wobble' is no modulation"),
        (TABLE.replace("3300", "fast"), "line 2: symbol_rate_hz: 'fast'"),
        (TABLE.replace("401-402M", "402M-401M"), "runs backwards"),
        (TABLE.replace("40ms", "40 days"), "is not a time"),
        (TABLE.replace("3300", "3,300"), "a cell has no heading"),
        (TABLE.replace("3300 or 6600", '"3300,6600"'), "one number or two"),
        (TABLE.replace("401-402M", "433.92"), "no radio frequency"),
        ("name,modulation\nBuoy,GFSK", "has no figure"),
        (TABLE.encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"own.csv: .*{message}"):
        loaded(tmp_path, text)


def test_a_missing_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="give a CSV file of systems"):
        load_systems(tmp_path / "none.csv")
