"""Emitters that only scenes have. A waterfall shows each in pieces, which the detector must learn to join."""

import numpy as np
from numpy.random import Generator

from rfgrn.radio.dsp import phasor
from rfgrn.radio.wild import codes
from rfgrn.radio.wild.draws import log_uniform, widening


def tone_am(rng: Generator, n: int, band: float) -> np.ndarray:
    """A signal generator's or a beacon's AM: a carrier and two lines."""
    return (1 + rng.uniform(0.2, 1) * np.cos(np.pi * band * np.arange(n))).astype(np.complex64)


def tone_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """FM by one tone: a comb of lines, as wide as Carson's rule says."""
    index = log_uniform(rng, 0.5, 5 if rng.random() < 0.7 else 100)
    return phasor(index * np.sin(np.pi * band / (index + 1) * np.arange(n)))


def far_tones(rng: Generator, n: int, band: float) -> np.ndarray:
    """FSK whose two or four tones lie many symbol rates apart."""
    rate, tones = band / widening(rng, 8, 300, n * band), rng.choice([2, 2, 4])
    levels = codes.held(rng.integers(tones, size=int(n * rate) + 2) / (tones - 1) - 0.5, n, rate)
    return phasor(2 * np.pi * (band - 2 * rate) * np.cumsum(levels, dtype=float))


def chirped_radar(rng: Generator, n: int, band: float) -> np.ndarray:
    """Rare pulses, each of which sweeps the band."""
    period = n / log_uniform(rng, 8, 40)
    width, age = max(period * log_uniform(rng, 0.02, 0.2), 8 / band), np.arange(n) % period
    return (age < width) * phasor(rng.choice([-1, 1]) * np.pi * band / width * (age - width / 2) ** 2)
