"""Large files to measure with: a raw capture with bursts, and a pickle in RadioML 2016's layout."""

import pickle
from itertools import product
from pathlib import Path

import numpy as np

from rfgrn.radio.names import CLASSES_2016

RATE_HZ = 2_400_000
BLOCK = 1_800_000  # samples to a burst, which makes 298 bursts in a GiB
_BURST_START, _BURST_LENGTH = 600_000, 48_000
_CELLS = list(product(CLASSES_2016, range(-20, 20, 2)))


def write_pickle(path: Path, about: int, rng: np.random.Generator) -> int:
    """Write about that many frames of noise, and return their number."""
    per_cell = max(1, about // len(_CELLS))
    with path.open("wb") as file:
        pickle.dump({cell: rng.random((per_cell, 2, 128), np.float32) - 0.5 for cell in _CELLS}, file)
    return per_cell * len(_CELLS)


def write_capture(path: Path, n_samples: int, rng: np.random.Generator) -> int:
    """Write 8-bit noise with a burst in each block, and return the number of bursts."""
    noise = rng.normal(128, 4, 4 * min(BLOCK, n_samples)).astype(np.uint8)
    starts = range(0, n_samples, BLOCK)
    with path.open("wb") as file:
        for start in starts:
            length = min(BLOCK, n_samples - start)
            block = noise[rng.integers(len(noise) // 2) :][: 2 * length].copy()
            part = block[2 * min(_BURST_START, length // 3) :][: 2 * _BURST_LENGTH]
            part[:] = part + (20 * _burst(rng)).view(float)[: len(part)].round()
            file.write(block)
    return len(starts)


def _burst(rng: np.random.Generator) -> np.ndarray:
    """QPSK, FSK or OOK at a random rate and offset."""
    period = rng.integers(8, 80)
    symbols = np.repeat(rng.integers(4, size=_BURST_LENGTH // period + 1), period)[:_BURST_LENGTH]
    kinds = [
        np.convolve(1j**symbols, np.hanning(period) / (period / 2), "same"),
        np.exp(1j * np.pi * np.cumsum(symbols % 2 * 2 - 1) / period),
        symbols % 2,
    ]
    return kinds[rng.integers(3)] * np.exp(2j * np.pi * rng.uniform(-0.35, 0.35) * np.arange(_BURST_LENGTH))
