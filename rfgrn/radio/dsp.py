"""Single-precision building blocks for complex baseband frames."""

from typing import Protocol

import numpy as np


def phasor(phase_rad: np.ndarray) -> np.ndarray:
    """exp(j phase) as complex64; NumPy vectorises the float32 sine and cosine, but not the complex exp."""
    phase_rad = phase_rad.astype(np.float32, copy=False)
    result = np.empty(phase_rad.shape, np.complex64)
    result.real = np.cos(phase_rad)
    result.imag = np.sin(phase_rad)
    return result


def complex_normal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Circular Gaussian draws of unit power, as complex64.

    Box and Muller's method vectorises, which makes it faster than `Generator.standard_normal`.
    """
    level, turn = rng.random((2, *shape), dtype=np.float32)
    return np.sqrt(-np.log(1 - level)) * phasor(2 * np.pi * turn)


def to_unit_power(frames: np.ndarray) -> np.ndarray:
    """Each row of `frames`, (n_frames, length), scaled to a mean |x|² of 1. Silent rows stay silent."""
    power = np.vecdot(frames, frames).real / frames.shape[1]
    return frames * np.where(power > 0, power, 1)[:, None] ** -0.5


# Looking at a long recording through a few pieces of it.


def spread(length: int, count: int, size: int) -> list[slice]:
    """`count` evenly spread slices of `size` items, from first to last; one slice if they would cover all."""
    if length <= count * size:
        return [slice(0, length)]
    starts = (index * (length - size) // max(count - 1, 1) for index in range(count))
    return [slice(start, start + size) for start in starts]


# Quantiles of a vector without NaN. NumPy's own take several times as long as a whole sort.


def quantile(values: np.ndarray, share: float) -> float:
    """The value that `share` of `values` lie under, interpolated as `np.quantile` does."""
    ordered, place = np.sort(values), share * (len(values) - 1)
    below, above = float(ordered[int(place)]), float(ordered[min(int(place) + 1, len(values) - 1)])
    return below + place % 1 * (above - below)


def median(values: np.ndarray) -> float:
    """The middle value, or the mean of the middle two."""
    return quantile(values, 0.5)


# Runs of true values in one dimension.


def runs(mask: np.ndarray, bridge: float = 0) -> np.ndarray:
    """Start and stop of each run of true values, (n_runs, 2), joined across gaps of up to `bridge`."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    return bridged(np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2), bridge)


def bridged(spans: np.ndarray, bridge: float) -> np.ndarray:
    """Ordered `spans`, (n, 2), joined across gaps of up to `bridge`."""
    keep = np.ones(spans.shape, bool)
    keep[1:, 0] = keep[:-1, 1] = spans[1:, 0] - spans[:-1, 1] > bridge
    return spans[keep].reshape(-1, 2)


# A run of IQ samples that may be too long for memory.


class Samples(Protocol):
    """A complex64 vector, or anything that reads one slice of such a vector at a time, from any thread."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> np.ndarray:
        """The samples of a slice without a step, as complex64. The caller must not change them."""
