"""AM's and FM's parameters against closed forms, and FM, chirps and OFDM against GNU Radio."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from rfgrn.radio.box import Box
from rfgrn.radio.parameters import cyclic_prefix_evidence, measure

RATE_HZ = 48_000
TIME_S = np.arange(2 * RATE_HZ) / RATE_HZ
SYSTEM_PYTHON = Path("/usr/bin/python3")
FLOWGRAPHS = """
import sys
import numpy as np
from gnuradio import analog, blocks, digital, gr

def run(name, *chain):
    graph, sink = gr.top_block(), blocks.vector_sink_c()
    graph.connect(*chain, sink)
    graph.run()
    np.array(sink.data(), np.complex64).tofile(f"{sys.argv[1]}/{name}")

time = np.arange(96_000) / 48_000
audio = 0.8 * np.sin(2 * np.pi * 900 * time) + 0.2 * np.sin(2 * np.pi * 88.5 * time)
run("fm", blocks.vector_source_f(audio), analog.frequency_modulator_fc(2 * np.pi * 2500 / 48_000))
ramp = np.tile(np.linspace(-1, 1, 480, endpoint=False), 20)
run("chirp", blocks.vector_source_f(ramp), analog.frequency_modulator_fc(2 * np.pi * 5000 / 48_000))
data = blocks.vector_source_b(np.random.default_rng(0).integers(256, size=600).tolist())
tagged = blocks.stream_to_tagged_stream(1, 1, 60, "packet_length")
run("ofdm", data, tagged, digital.ofdm_tx(64, 16, "packet_length", bps_payload=2))
"""


def tone(hz, time_s=TIME_S):
    return np.sin(2 * np.pi * hz * time_s)


def parameters(wave, label, family, bandwidth_hz, snr_db, rate_hz=RATE_HZ):
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, 2 * len(wave)).view(complex)
    gain = (10 ** (snr_db / 10) * bandwidth_hz / rate_hz / np.mean(abs(wave) ** 2)) ** 0.5
    iq = (gain * wave * np.exp(0.2j * np.pi * np.arange(len(wave))) + noise).astype(np.complex64)
    return measure(iq, Box(0, len(iq), 0.1, bandwidth_hz / rate_hz, snr_db), label, family).parameters(
        rate_hz
    )


def voice():
    """Noise that falls with frequency as speech does, from 300 to 2,900 Hz."""
    band = signal.butter(6, [300, 2900], "band", fs=RATE_HZ, output="sos")
    slope = signal.butter(1, 500, fs=RATE_HZ, output="sos")
    return signal.sosfilt(np.r_[band, slope], np.random.default_rng(1).normal(size=len(TIME_S)))


@pytest.mark.parametrize(("depth", "snr_db"), [(0.3, 25), (0.8, 15), (0.8, 50)])
def test_depth_is_that_of_the_tone(depth, snr_db):
    found = parameters(1 + depth * tone(1000), "AM-DSB", "am", 6000, snr_db)
    assert found == {"depth": pytest.approx(depth, rel=0.15)}


def test_a_bare_carrier_and_a_suppressed_one_have_no_depth():
    assert parameters(np.ones(len(TIME_S)), "AM-DSB", "am", 6000, 20) == {}
    assert parameters(voice(), "AM-DSB-SC", "am", 6000, 20) == {}


@pytest.mark.parametrize(("sideband", "sign"), [("upper", 1), ("lower", -1)])
def test_sideband_with_and_without_a_carrier(sideband, sign):
    upper = signal.hilbert(voice() / voice().std())
    wave = upper if sign > 0 else upper.conj()
    centred = wave * np.exp(-2j * np.pi * sign * 1600 * TIME_S)
    assert parameters(centred, "AM-SSB", "am", 2600, 10) == {"sideband": sideband}
    assert parameters(wave + 2, "VSB", "am", 6000, 20) == {"sideband": sideband}


def test_a_flat_band_has_no_sideband():
    flat = signal.resample(np.random.default_rng(0).normal(size=10_400).view(complex), len(TIME_S))
    assert parameters(flat, "AM-SSB", "am", 2600, 20) == {}


@pytest.mark.parametrize("snr_db", [12, 40])
def test_narrow_fm_gives_its_deviation_and_tone(snr_db):
    wave = np.exp(2j * np.pi * np.cumsum(2000 * tone(1000) + 400 * tone(123)) / RATE_HZ)
    assert parameters(wave, "NBFM", "fm", 6500, snr_db) == {
        "deviation_hz": pytest.approx(2400, rel=0.1),
        "subaudible_tone_hz": pytest.approx(123, abs=0.3),
    }


@pytest.mark.parametrize("pilot", [0, 0.09])
def test_broadcast_fm_has_a_pilot_only_in_stereo(pilot):
    time_s = np.arange(100_000) / 1e6
    multiplex = 0.9 * tone(1000, time_s) + pilot * tone(19_000, time_s)
    found = parameters(np.exp(2j * np.pi * 0.075 * multiplex.cumsum()), "WBFM", "fm", 170e3, 20, 1e6)
    assert found.pop("deviation_hz") == pytest.approx(75e3 * (0.9 + pilot), rel=0.07)
    assert found == ({"stereo_pilot_hz": pytest.approx(19_000, abs=10)} if pilot else {})


@pytest.mark.parametrize("length", [1, 7, 300, 5000])
@pytest.mark.parametrize("value", [0, np.nan])
def test_silence_and_broken_samples_give_nothing(length, value):
    iq, box = np.full(length, value, np.complex64), Box(0, length, 0, 1.0)
    for label, family in ("OFDM", "ofdm"), ("chirp", "chirp"), ("AM-DSB", "am"), ("carrier", "carrier"):
        assert not measure(iq, box, label, family).values
    assert not measure(iq, box, "NBFM", "fm").values
    assert cyclic_prefix_evidence(iq, box) < 1


def test_gnu_radios_modulators_are_measured_rightly(tmp_path):
    probe = [SYSTEM_PYTHON, "-c", "import importlib.util as u; exit(not u.find_spec('gnuradio'))"]
    if not SYSTEM_PYTHON.exists() or subprocess.run(probe, env={}, check=False).returncode:
        pytest.skip("needs GNU Radio under the system's Python")
    subprocess.run(
        [SYSTEM_PYTHON, "-c", FLOWGRAPHS, tmp_path], env={"HOME": tmp_path}, check=True, timeout=30
    )
    fm, chirp, ofdm = (np.fromfile(tmp_path / name, np.complex64) for name in ("fm", "chirp", "ofdm"))
    assert parameters(fm, "NBFM", "fm", 6500, 20) == {
        "deviation_hz": pytest.approx(2500, rel=0.07),
        "subaudible_tone_hz": pytest.approx(88.5, abs=0.3),
    }
    assert parameters(chirp, "chirp", "chirp", 10e3, 10) == {
        "sweep_rate_hz_per_s": pytest.approx(1e6, rel=0.02),
        "repetition_interval_s": pytest.approx(0.01, rel=0.01),
    }
    assert parameters(ofdm, "OFDM", "ofdm", 39e3, 10) == {
        "subcarrier_spacing_hz": pytest.approx(750, rel=0.01),
        "cyclic_prefix_s": pytest.approx(16 / RATE_HZ, rel=0.05),
    }
