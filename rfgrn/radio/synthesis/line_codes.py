"""Line codes: from random messages to the chips, 0 or 1, that key a transmitter."""

import numpy as np
from numpy.random import Generator

from rfgrn.radio.synthesis.draws import log_uniform, one_of


def bits(rng: Generator, count: int) -> np.ndarray:
    """Data that is scrambled, or that has the bias, the padding and the repeats of plain bytes."""
    style = one_of(rng, {"scrambled": 7, "biased": 1, "padded": 1.5, "repeated": 0.5})
    data = rng.random(count) < (rng.uniform(0.15, 0.85) if style == "biased" else 0.5)
    if style == "padded":
        data &= np.repeat(rng.random(count // 8 + 1) > rng.uniform(0.1, 0.6), 8)[:count]
    return np.resize(data[: rng.integers(16, 128)], count) if style == "repeated" else data


def manchester(rng: Generator, count: int) -> np.ndarray:
    """A change in the middle of each bit."""
    data = bits(rng, count // 2 + 1)
    return np.stack([data, ~data], axis=1).ravel()[:count]


def pulse_width(rng: Generator, count: int) -> np.ndarray:
    """Short and long pulses, at a fixed period or with a fixed gap."""
    long = rng.integers(2, 5)
    on = np.where(bits(rng, count // 2 + 1), long, 1)
    return _runs(on, long + 1 - on if rng.random() < 0.7 else np.full_like(on, rng.integers(1, 4)))[:count]


def pulse_distance(rng: Generator, count: int) -> np.ndarray:
    """Equal pulses with short and long gaps."""
    short = rng.integers(1, 5)
    off = np.where(bits(rng, count // 2 + 1), short * rng.integers(2, 4), short)
    return _runs(np.ones_like(off), off)[:count]


def morse(rng: Generator, count: int) -> np.ndarray:
    """Dots and dashes, in letters and words."""
    on = rng.choice([1, 3], count // 2 + 1)
    return _runs(on, rng.choice([1, 3, 7, 20], len(on), p=[0.64, 0.26, 0.09, 0.01]))[:count]


def time_signal(rng: Generator, count: int) -> np.ndarray:
    """A carrier with one short or long dip in each period."""
    off = np.where(bits(rng, count // 10 + 1), rng.integers(2, 6), 1)
    return _runs(10 - off, off)[:count]


def with_preambles(rng: Generator, symbols: np.ndarray, pair: np.ndarray) -> np.ndarray:
    """`symbols`, with the two of `pair` alternating at the start of each packet."""
    packet = int(log_uniform(rng, 60, 2000))
    place = (np.arange(len(symbols)) + rng.integers(packet) * rng.integers(2)) % packet
    return np.where(place < min(log_uniform(rng, 8, 160), 0.4 * packet), pair[place % 2], symbols)


def with_pauses(rng: Generator, chips: np.ndarray) -> np.ndarray:
    """`chips`, as repeats of a message with silence, or a long mark, between them."""
    message = int(log_uniform(rng, 50, 400))
    place = (np.arange(len(chips)) + rng.integers(message)) % int(message * rng.uniform(1.05, 1.7))
    return np.where(place < message, chips, place >= place.max() - rng.integers(16) * rng.integers(2) + 1)


def _runs(on: np.ndarray, off: np.ndarray) -> np.ndarray:
    return np.repeat(np.tile([True, False], len(on)), np.stack([on, off], axis=1).ravel())
