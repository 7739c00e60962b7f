"""Bands of frequencies, which may run past ±0.5 cycles a sample, and runs in one dimension."""

import math
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import ndimage

Frequency = TypeVar("Frequency", float, np.ndarray)


def wrap(frequency: Frequency) -> Frequency:
    """The alias of a frequency that lies from -0.5 to 0.5 cycles a sample."""
    return (frequency + 0.5) % 1 - 0.5


class Band(NamedTuple):
    """From `low` up to `high`, in cycles a sample."""

    low: float
    high: float

    @classmethod
    def around(cls, centre: float, width: float) -> "Band":
        return cls(wrap(centre) - width / 2, wrap(centre) + width / 2)

    @classmethod
    def of_bins(cls, bins: np.ndarray, size: int) -> "Band":
        """The band of consecutive `bins` of an FFT of `size` points."""
        return cls.around(float(bins[0] + (len(bins) - 1) / 2) / size, len(bins) / size)

    @property
    def centre(self) -> float:
        return (self.low + self.high) / 2

    @property
    def width(self) -> float:
        return self.high - self.low

    def bins(self, size: int) -> np.ndarray:
        """The bins of an FFT of `size` points that it covers, from its low edge; at least one."""
        first, last = math.ceil(self.low * size - 1e-6), math.floor(self.high * size + 1e-6)
        if last < first:
            first = last = round(self.centre * size)
        bins = np.arange(first % size, first % size + min(last + 1 - first, size))
        bins[size - first % size :] -= size  # a remainder of each would cost several times as much
        return bins

    def gap(self, other: "Band") -> float:
        """The distance between the nearest edges, negative where the bands overlap."""
        return abs(wrap(other.centre - self.centre)) - (self.width + other.width) / 2

    def beside(self, anchor: float) -> "Band":
        """The alias of this band whose centre is nearest to `anchor`."""
        turns = round(anchor - self.centre)
        return Band(self.low + turns, self.high + turns)


def cover(parts: Iterable[tuple[Band, Band]]) -> tuple[Band, Band]:
    """The band and core that hold those of all `parts`, going round the way that the cores lie nearest."""
    bands: list[Band] = []
    cores: list[Band] = []
    for band, core in parts:
        cores.append(core.beside(cores[0].centre) if cores else core)
        bands.append(band.beside(cores[-1].centre))
    band, core = (Band(min(b.low for b in some), max(b.high for b in some)) for some in (bands, cores))
    core = Band.around(core.centre, min(core.width, 1))
    return band if band.width < 1 else Band.around(core.centre, 1), core


def runs(mask: np.ndarray, bridge: float = 0) -> np.ndarray:
    """Start and stop of each run of true values, (n_runs, 2), joined across gaps of up to `bridge`."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    if bridge < 1 or len(edges) <= 2:
        return edges.reshape(-1, 2)
    keep = np.ones(len(edges), bool)
    keep[1:-1] = np.repeat(edges[2::2] - edges[1:-1:2] > bridge, 2)
    return edges[keep].reshape(-1, 2)


def lobes(spectrum: np.ndarray) -> list[slice]:
    """A smooth, positive spectrum cut at each valley that lies 6 dB under the peaks on both sides."""
    found, uncut = [], [slice(0, len(spectrum))]
    while uncut:
        lobe = uncut.pop()
        part = spectrum[lobe]
        depth = np.minimum(np.maximum.accumulate(part), np.maximum.accumulate(part[::-1])[::-1]) / part
        if depth.max() > 4:
            cut = lobe.start + int(depth.argmax())
            uncut += [slice(cut, lobe.stop), slice(lobe.start, cut)]
        else:
            found.append(lobe)
    return found


def opening(values: np.ndarray, size: int, mode: str = "nearest") -> np.ndarray:
    """`values` without the peaks narrower than an odd `size`: `grey_opening`, at a third of its overhead."""
    return ndimage.maximum_filter1d(ndimage.minimum_filter1d(values, size, mode=mode), size, mode=mode)


def clamp(value: float, low: float, high: float) -> float:
    """`np.clip` of one number, which would take thirty times as long."""
    return min(max(value, low), high)


def leading(mask: np.ndarray) -> int:
    """The number of true values before the first false one."""
    return len(mask) if mask.all() else int(mask.argmin())


def odd(size: float) -> int:
    """The nearest odd length, since only those filter a spectrum and its mirror image alike."""
    return 2 * int(size / 2) + 1
