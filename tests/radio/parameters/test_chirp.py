"""Sweep rates and LoRa's spreading factor against generated truth."""

import numpy as np
import pytest
from scipy import signal

from rfgrn.radio.box import Box
from rfgrn.radio.parameters.chirp import measure_chirp
from tools.scenes import waveforms


def measured(wave, snr_db=10):
    """That of a wave which is a quarter of the sample rate wide, in a box that is a little too wide."""
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, 2 * len(wave)).view(complex)
    iq = (wave * (10 ** (snr_db / 10) / 4) ** 0.5 + noise).astype(np.complex64)
    return measure_chirp(iq, Box(0, len(iq), 0, 0.27, snr_db))


@pytest.mark.parametrize("factor", [6, 7, 9, 12])
def test_lora_gives_its_spreading_factor_and_symbol_rate(factor):
    found = measured(signal.resample_poly(waveforms.lora(np.random.default_rng(factor), factor, 20), 2, 1))
    assert found.values["spreading_factor"] == factor
    assert found.symbol_rate == pytest.approx(0.25 / 2**factor, rel=0.01)
    assert found.values["sweep_rate"] == pytest.approx(0.25**2 / 2**factor, rel=0.02)


@pytest.mark.parametrize("shape", ["rising", "falling", "triangle", "pulsed"])
def test_a_radar_gives_its_rate_and_is_not_lora(shape):
    """Its time times its band is 128, as is LoRa's at a spreading factor of 7."""
    sweep = signal.chirp(np.arange(512), -0.125, 512, 0.125, complex=True)
    period = {
        "rising": sweep,
        "falling": sweep.conj(),
        "triangle": np.r_[sweep, sweep.conj()],
        "pulsed": np.pad(sweep, (0, 1000)),
    }[shape]
    found = measured(np.tile(period, 12))
    expected = {"sweep_rate": (-1 if shape == "falling" else 1) / 2048, "repetition_interval": len(period)}
    assert found.values == pytest.approx(expected | ({"pulse_width": 512} if shape == "pulsed" else {}), 0.02)
    assert found.symbol_rate is None


@pytest.mark.parametrize("stagger", [0, 300])
def test_sweeps_far_apart_are_not_lora_whatever_their_phases_and_intervals(stagger):
    rng, sweep = np.random.default_rng(0), signal.chirp(np.arange(128), -0.125, 128, 0.125, complex=True)
    pulses = [
        np.pad(sweep * 1j ** rng.uniform(0, 4), (0, 1400 + rng.integers(stagger + 1))) for _ in range(40)
    ]
    found = measured(np.concatenate(pulses), 20)
    expected = {"sweep_rate": 1 / 512, "pulse_width": 128} | (
        {} if stagger else {"repetition_interval": 1528}
    )
    assert (found.symbol_rate, found.values) == (None, pytest.approx(expected, rel=0.03))


def test_one_sweep_is_enough():
    found = measured(signal.chirp(np.arange(8000), -0.125, 8000, 0.125, complex=True))
    assert found.values == {"sweep_rate": pytest.approx(0.25 / 8000, rel=0.02)}


@pytest.mark.parametrize("seed", range(3))
def test_what_does_not_sweep_has_no_rate(seed):
    rng = np.random.default_rng(seed)
    assert not measured(waveforms.linear(rng, "QPSK", 2000, 5, 0.3)).values
    assert not measured(waveforms.fsk(waveforms.levels(rng, 1000), 10, 1)).values
