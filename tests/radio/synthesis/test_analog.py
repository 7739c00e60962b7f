import numpy as np
import pytest
from scipy.signal import hilbert, periodogram, resample_poly

from rfgrn.radio.synthesis.audio import VOWEL_RATE_HZ, vowels
from rfgrn.radio.synthesis.modulators import MODULATIONS
from rfgrn.radio.synthesis.pulses import raised_cosine

SPS = 8
RATE_HZ = SPS * VOWEL_RATE_HZ
SAMPLES = np.arange(50 * SPS, 950 * SPS)


def transmit(name):
    """The audio at the sample rate, and the waveform."""
    message = MODULATIONS[name].message(np.random.default_rng(0), (8, 1000))
    audio = resample_poly(message.real, SPS, 1, axis=1, window=("kaiser", 10))[:, SAMPLES]
    times = np.tile(SAMPLES / SPS, (8, 1))
    return audio, MODULATIONS[name].waveform(message, times, raised_cosine(0.35))


def error_db(measured, expected):
    return 10 * np.log10(np.sum((measured - expected) ** 2) / np.sum(expected**2))


def power_share(frames, rate_hz, low_hz, high_hz):
    frequency, power = periodogram(frames, rate_hz, "blackmanharris", detrend=False, return_onesided=False)
    return power[:, (frequency > low_hz) & (frequency < high_hz)].sum(1) / power.sum(1)


@pytest.mark.parametrize(
    ("name", "detector"),
    [
        ("AM-DSB", lambda x: np.abs(x) - 1),
        ("AM-DSB-WC", lambda x: np.abs(x) - 1),
        ("AM-DSB-SC", np.real),
        ("AM-SSB", np.real),
        ("AM-SSB-SC", np.real),
        ("AM-SSB-WC", lambda x: x.real - 1),
    ],
)
def test_am_demodulates_to_its_message(name, detector):
    audio, waveform = transmit(name)
    assert error_db(detector(waveform), audio) < -50


@pytest.mark.parametrize(("name", "deviation_hz"), [("FM", 5e3), ("WBFM", 75e3)])
def test_fm_demodulates_to_its_message(name, deviation_hz):
    audio, waveform = transmit(name)
    frequency_hz = np.angle(waveform[:, 1:] / waveform[:, :-1]) * RATE_HZ / (2 * np.pi)
    assert error_db(frequency_hz / deviation_hz, audio[:, 1:]) < -50
    np.testing.assert_allclose(np.abs(waveform), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "share"), [("AM-SSB", 0), ("AM-SSB-SC", 0), ("AM-SSB-WC", 0), ("AM-DSB-SC", 0.5)]
)
def test_only_double_sideband_has_a_lower_sideband(name, share):
    _, waveform = transmit(name)
    np.testing.assert_allclose(power_share(waveform, RATE_HZ, -RATE_HZ, -150), share, atol=1e-5)


def test_speech_is_analytic_in_band_and_within_full_scale():
    audio = vowels(np.random.default_rng(0), (200, 2000))
    assert np.abs(audio).max() <= 1
    assert power_share(audio, VOWEL_RATE_HZ, 250, 3450).min() > 0.9999
    assert error_db(hilbert(audio.real).imag[:, 500:-500], audio.imag[:, 500:-500]) < -30
