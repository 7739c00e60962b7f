"""Random choices and random processes."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

_FEWEST_SYMBOLS = 28


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A draw that is as likely in any octave between `low` and `high`."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def widening(rng: Generator, low: float, high: float, cycles: float) -> float:
    """A `log_uniform` bandwidth in symbol rates that leaves a message in `cycles`, time times bandwidth."""
    return log_uniform(rng, low, max(low, min(high, cycles / _FEWEST_SYMBOLS)))


def decibels(rng: Generator, low_db: float, high_db: float) -> float:
    """An amplitude ratio, uniform in dB."""
    return 10 ** (rng.uniform(low_db, high_db) / 20)


def one_of[T](rng: Generator, weights: Mapping[T, float]) -> T:
    """A key, as often as its weight says."""
    place = np.searchsorted(np.cumsum(list(weights.values())), rng.random() * sum(weights.values()))
    return list(weights)[place]


def wander(rng: Generator, n: int, turns: float) -> np.ndarray:
    """A Gaussian process of about unit variance that changes course about `turns` times in `n` samples."""
    knots = rng.standard_normal(int(turns) + 3)
    return np.interp(rng.random() + np.arange(n) * (turns / n), np.arange(len(knots)), knots).astype(
        np.float32
    )
