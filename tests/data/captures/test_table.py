"""Samples as text."""

from pathlib import Path

import numpy as np
import pytest

from rfgrn.data.captures.formats import table
from rfgrn.data.captures.open import is_capture, open_recordings
from tools.fuzzing.writers import tone

IQ = tone(300)


def lines(pattern, iq=IQ):
    return "".join(
        pattern.format(n=n, t=n / 2.4e6, i=x.real, q=x.imag) + "\n" for n, x in enumerate(iq.tolist())
    )


TEXTS = {
    "plain": lines("{i},{q}"),
    "bladeRF": lines("{i}, {q}"),
    "savetxt": "# I Q\n" + lines("{i:.18e} {q:.18e}"),
    "swapped": "Q\tI\n" + lines("{q}\t{i}"),
    "units": "Q,I\nV,V\n" + lines("{q},{i}"),
    "spreadsheet": "\ufeffMy capture;\n;\nReal;Imag\n" + lines("{i};{q}\n;").replace(".", ","),
    "quoted": '"i","q"\r\n' + lines('"{i}","{q}"\r'),
    "quoted commas": lines('"{i}","{q}"').replace(".", ","),
    "indexed": lines("{n},{i},{q}"),
    "pandas": ",0,1\n" + lines("{n},{i},{q}"),
    "pandas without index": "0,1\n" + lines("{i},{q}"),
    "labelled": "name,I (V),Q (V),power\n" + lines("x,{i},{q},1"),
    "NumPy complex": lines(" ({i}{q:+}j)"),
    "MATLAB complex": lines("{i} + {q}i").replace("+ -", "- "),
}


@pytest.mark.parametrize("name", TEXTS)
def test_every_usual_spelling_gives_the_same_samples(name, samples_of, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_BYTES", 999)
    Path("a.csv").write_bytes(TEXTS[name].encode())
    assert is_capture("a.csv") and np.array_equal(samples_of("a.csv"), IQ)


@pytest.mark.parametrize(
    "text",
    [
        "Sample rate (Hz);2400000\nCenter frequency;433.92 MHz\n" + lines("{i};{q}"),
        "# fs=2.4M, fc=433920000\n" + lines("{i} {q}"),
        "InputCenter,433920000\ntime (s),I,Q\n" + lines("{t},{i},{q}"),
    ],
    ids=range(3),
)
def test_the_lines_above_or_a_column_of_seconds_give_the_tuning(text):
    Path("a.txt").write_text(text)
    (recording,) = open_recordings("a.txt")
    assert (recording.sample_rate_hz, recording.segments[0].centre_hz) == (2.4e6, 433.92e6)


def test_four_columns_are_two_channels():
    Path("a.csv").write_text(lines("{i}, {q}, {q}, {i}"))
    _, second = open_recordings("a.csv")[0].segments
    assert np.array_equal(second.samples[:], 1j * IQ.conj())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{t},{i}"), "no columns are plainly I and Q"),
        ("mag,phase\n" + lines("{i},{q}"), "no columns are plainly I and Q"),
        ("I,Q\n" + lines("{i},{q}") + "0.5,\n" + lines("{i},{q}"), "'0.5,' on line 302"),
        ("I,Q\n0.5,n/a\n" + lines("{i},{q}"), "'0.5,n/a' on line 2"),
        (lines("{i:,.0f};{q:,.0f}", IQ * 8000), "thousands"),
    ],
    ids=range(5),
)
def test_a_table_that_could_be_misread_is_refused(text, cause, refusal):
    Path("a.csv").write_text(text)
    assert cause in refusal("a.csv")
