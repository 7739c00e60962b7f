import pytest

from rfgrn.data.captures.metadata import tuning_in_name
from rfgrn.data.captures.open import from_array, open_recordings
from rfgrn.data.captures.quantities import parse_hz
from rfgrn.errors import InputError


@pytest.mark.parametrize(
    "text",
    ["2.4M", "2.4m", "2M4", "2,4 MHz", "2400k", "2.4e6", "2,400,000", "2_400_000", " 2.4 MS/s", ".0024GSps"],
)
def test_a_rate_is_read_as_people_write_it(text):
    assert parse_hz(text) == 2_400_000


@pytest.mark.parametrize("text", ["", "fast", "0", "-1M", "nan", "inf", "1e999", "2,400k", "1.2.3"])
def test_a_bad_or_ambiguous_rate_is_refused(text):
    with pytest.raises(InputError):
        parse_hz(text)


@pytest.mark.parametrize(
    ("name", "rate_hz", "centre_hz"),
    [
        ("gqrx_20240131_120000_433920000_2400000_fc.raw", 2.4e6, 433.92e6),
        ("g001_433.92M_250k.cu8", 250e3, 433.92e6),
        ("G001_868.3MHZ_1024KSPS.CU8", 1024e3, 868.3e6),
        ("g002_915M_1000k.cs16", 1e6, 915e6),
        ("meter_868.625M_2M4_issue48.cu8", 2.4e6, 868.625e6),
        ("adsb_1090M_2M.cu8", 2e6, 1090e6),
        ("SDRSharp_20240131_120000Z_145800000Hz_IQ.wav", None, 145.8e6),
        ("HDSDR_20240131_120000Z_7100kHz_RF.wav", None, 7.1e6),
        ("baseband_137100000Hz_12-00-00_31-01-2024.wav", None, 137.1e6),
        ("2024-01-31_12-00-00-123_6000000SPS_1701300000Hz.cf32", 6e6, 1701.3e6),
        ("HackRF-20240131_120000-433_92MHz-2MSps-2MHz.complex16s", 2e6, 433.92e6),
        ("RTL-SDR-20240131_120000-1_09GHz-250KSps.complex", 250e3, 1.09e9),
        ("20240131T120000Z_77500_station_iq.wav", None, 77500),
        ("name-f4.339200e+08-s2.000000e+06-t20240131120000.cfile", 2e6, 433.92e6),
        ("burst_fc433.92M_fs2.4M_bw125k.cf32", 2.4e6, 433.92e6),
        ("g003_144.8m_250k.cu8", 250e3, 144.8e6),
        ("take3_433MHz.cu8", None, 433e6),
        ("12_250k.cu8", 250e3, None),
        ("pocsag_1200_433.92M.cu8", None, 433.92e6),
        ("2024-01-31_433M_250k.cu8", 250e3, 433e6),
        ("20240131_120000_868M_1024k.cu8", 1024e3, 868e6),
        ("lora_sf7_125k_868.1M_2Msps.cf32", 2e6, 868.1e6),
        ("lte_10M_15.36Msps.cf32", 15.36e6, None),
        ("hf_7.1MHz_2Msps.cf32", 2e6, 7.1e6),
        ("x_2.4G_20M.cs8", 20e6, 2.4e9),
        ("x_433M_250k_bw125k.cu8", 250e3, 433e6),
        ("dot11a_24mbps_cf32_9k6_20240131.dat", None, None),
    ],
)
def test_names_give_only_what_they_plainly_say(name, rate_hz, centre_hz):
    assert tuning_in_name(name) == (rate_hz, centre_hz, "")


AMBIGUOUS = """
    433_92MHz_250k capture_2_4Msps noaa_137_1MHz 20240131_433_92M fs2_4M rec_44_1k 2_048Msps 7_100kHz
    take_3_433MHz test_10m_433.92M 40m_band_48k range_500m_868M run_500k_samples x_868M_100k_baud
    lora_868M_125k_1M nfm_12.5k_446M 7100k_48k am_1008k_2M lte_1815M_30.72M 5G_n78_3500M 4g_capture
    signal_2.4M lte_20MHz fm_100MHz_2.4MHz
"""


@pytest.mark.parametrize("stem", AMBIGUOUS.split())
def test_an_ambiguous_name_gives_nothing_and_says_so(stem, iq):
    iq.tofile(path := f"{stem}.cf32")
    (recording,) = open_recordings(path)
    assert (recording.sample_rate_hz, recording.segments[0].centre_hz) == (None, None)
    assert "nothing is taken from the file's name" in recording.notes[0]
    assert open_recordings(path, rate_hz=1e6, centre_hz=1e8)[0].notes == ()


def test_what_is_given_beats_the_header_which_beats_the_name(iq, write_sigmf):
    path = write_sigmf("a_433M_250k", iq.tobytes())
    (recording,) = open_recordings(path)
    assert (recording.sample_rate_hz, recording.segments[0].centre_hz) == (1000, 433e6)
    (recording,) = open_recordings(path, rate_hz=2e6, centre_hz=1e9)
    assert (recording.sample_rate_hz, recording.segments[0].centre_hz) == (2e6, 1e9)
    assert recording.notes == ("the rate is 2 MS/s, as given, though the file says 1 kS/s",)


@pytest.mark.parametrize("rate_hz", [0, -1, float("nan"), "2M"])
def test_a_rate_must_be_a_positive_number(rate_hz, iq):
    with pytest.raises(InputError, match="rate_hz"):
        from_array(iq, rate_hz=rate_hz)


def test_a_rate_without_its_prefix_is_refused_with_the_likely_spelling(iq):
    with pytest.raises(InputError, match=r"write 2\.4M"):
        from_array(iq, rate_hz=2.4)
