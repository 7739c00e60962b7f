"""Four modulations outside RadioML 2016, at unit power, each with randomly drawn settings."""

import numpy as np

from rfgrn.radio.dsp import to_unit_power
from rfgrn.radio.synthesis.impairments import add_noise, multipath, rician_gains

SAMPLES_PER_SYMBOL = 8
LENGTH = 1024  # frames are cut from signals this long
MARGIN = 8  # samples at each end, where the echoes wrap round


def ofdm(rng):
    """64 subcarriers with a cyclic prefix of 16, of which 12 to 52 carry QPSK."""
    used = np.abs(np.fft.fftfreq(64, 1 / 64)) <= rng.integers(6, 27)
    symbols = np.fft.ifft(used * 1j ** rng.integers(4, size=(LENGTH // 80 + 1, 64)))
    return np.hstack([symbols[:, -16:], symbols]).ravel()[:LENGTH]


def chirp(rng):
    """Sweeps of 64 to 256 samples over 10 to 50% of the band."""
    period = rng.integers(64, 257)
    return np.exp(2j * np.pi * np.cumsum(rng.uniform(0.1, 0.5) * (np.arange(LENGTH) % period / period - 0.5)))


def ook(rng):
    """Rectangular pulses."""
    return rng.integers(2, size=LENGTH // SAMPLES_PER_SYMBOL).repeat(SAMPLES_PER_SYMBOL) + 0j


def four_fsk(rng):
    """Continuous phase, with an index of 0.5 to 1."""
    levels = (2 * rng.integers(4, size=LENGTH // SAMPLES_PER_SYMBOL) - 3).repeat(SAMPLES_PER_SYMBOL)
    return np.exp(1j * np.pi * rng.uniform(0.5, 1) * np.cumsum(levels) / SAMPLES_PER_SYMBOL)


SIGNALS = {"OFDM": ofdm, "chirp": chirp, "OOK": ook, "4FSK": four_fsk}


def unknown_frames(name, snr_db, length, rng):
    """One complex frame for each SNR, through RadioML 2016's multipath."""
    signals = np.array([SIGNALS[name](rng) for _ in snr_db], np.complex64)
    gains = np.array([1, 0.8, 0.3]) * rician_gains(rng, (len(signals), 3), k_factor=4)
    starts = rng.integers(MARGIN, LENGTH - MARGIN - length, (len(signals), 1))
    frames = np.take_along_axis(multipath(signals, gains, (0, 0.9, 1.7)), starts + np.arange(length), axis=1)
    return to_unit_power(add_noise(rng, to_unit_power(frames), snr_db))
