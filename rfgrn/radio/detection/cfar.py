"""The noise around a box, and the CFAR test that holds the box against it.

The reference cells are the pixels that no detection covers: the box's own band before and after it, and
its own time on both sides.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from rfgrn.radio.box import Box, as_array
from rfgrn.radio.detection.spectra import TAIL_SHARE
from rfgrn.radio.detection.waterfall import Waterfall

_NARROWEST_BINS = 4.0  # of a box in the waterfall in which it is tested, if the box is long enough
_GUARD_SHARE, _GUARD_BINS = 0.17, 1.5  # kept clear on each side of a band, for its skirts and the window's
_REFERENCE_WIDTHS, _REFERENCE_BINS = 2, 12  # how far to each side reference cells are sought
_REFERENCE_ROWS = 48  # and how far before and after, at least
_MOST_ROWS = 256  # of a long box, evenly spread, at which its sides are read
_FEWEST_LOOKS = 16  # in a reference


class Level(NamedTuple):
    """A mean power, and the number of independent noise powers in it."""

    power: float
    looks: float

    def surprise_over(self, reference: Level) -> float:
        """The -log of the chance that noise gives so high a ratio. That has an F distribution."""
        chance = special.fdtrc(
            *(2 * max(TAIL_SHARE * level.looks, 1) for level in (self, reference)),
            self.power / reference.power,
        )
        return -float(np.log(chance + 1e-300))


@dataclass(frozen=True)
class Contrast:
    """How a box stands out.

    Attributes
    ----------
    density : float
        The box's mean power for each cycle a sample.
    noise, beneath : float
        The same of the noise, and of all that lies under the signal, such as its own splatter.
    is_hidden : bool
        No reference cell is free, so `noise` is the lowest level nearby, and may be too high.
    surprise : float
        The -log of the chance that noise alone stands out so far.
    loudest : int
        The sample in the middle of its strongest row.
    """

    density: float
    noise: float
    beneath: float
    is_hidden: bool
    surprise: float
    loudest: int


class References:
    """The fast waterfalls of a block, with the pixels that `boxes` cover."""

    def __init__(self, waterfalls: list[Waterfall], boxes: list[Box]) -> None:
        self._waterfalls = [waterfall for waterfall in waterfalls if waterfall.fast is None]
        self._boxes = as_array(boxes)
        self._free: dict[int, np.ndarray] = {}

    def waterfall_for(self, box: Box) -> Waterfall:
        """The coarsest in frequency that resolves the box's band, or the finest that resolves its time."""
        for waterfall, finer in zip(self._waterfalls, self._waterfalls[1:], strict=False):
            if box.bandwidth * waterfall.size >= _NARROWEST_BINS or box.duration < 2 * finer.row_length:
                return waterfall
        return self._waterfalls[-1]

    def _free_pixels(self, waterfall: Waterfall) -> np.ndarray:
        if waterfall.size not in self._free:
            free = np.ones(waterfall.power.shape, bool)
            first, last, middle, width = waterfall.pixels(self._boxes)
            half = (0.5 + _GUARD_SHARE) * width + _GUARD_BINS
            edges = np.rint([(first - 0.8).clip(0), last + 0.8, middle - half, middle + half]).astype(int)
            # Under a pixel, a box does not fill those that it touches.
            for top, bottom, low, high in edges.T[(last - first) * np.minimum(width, 1) > 0.02].tolist():
                free[top:bottom, max(low, 0) : high] = False
                if low < 0 or high > waterfall.size:
                    free[top:bottom, : max(high - waterfall.size, 0)] = False
                    free[top:bottom, waterfall.size + min(low, 0) :] = False
            self._free[waterfall.size] = free
        return self._free[waterfall.size]

    def contrast(self, box: Box) -> Contrast:
        """The box against its reference cells."""
        waterfall = self.waterfall_for(box)
        power, free, size = waterfall.power, self._free_pixels(waterfall), waterfall.size
        first, last = ((end - waterfall.origin) / waterfall.row_length for end in (box.start, box.stop))
        top = min(max(round(first), 0), len(power) - 1)
        bottom = min(max(round(last), top + 1), len(power))
        count = min(max(round(box.bandwidth * size), 2), size)
        low = round((box.offset + 0.5) * size - count / 2)
        columns = np.arange(low, low + count) % size
        inside = power[top:bottom].take(columns, 1) + waterfall.least
        by_row, by_column = inside.mean(1), inside.mean(0)

        reach = min(max(bottom - top, _REFERENCE_ROWS), _MOST_ROWS)
        around = np.r_[max(top - reach, 0) : top, bottom : min(bottom + reach, len(power))]
        in_time = _in_time(waterfall, free, around, columns)
        rows = slice(top, bottom, -(-(bottom - top) // _MOST_ROWS))
        away = np.arange(1, min(_REFERENCE_WIDTHS * count + _REFERENCE_BINS, (size - count) // 2) + 1)
        sides = np.stack([low - away, low + count - 1 + away]) % size
        beside, valley = _in_frequency(waterfall, power[rows].take(sides, 1), free[rows].take(sides, 1))

        level = Level(float(by_row.mean()), waterfall.looks(bottom - top, count))
        references = [each for each in (in_time, beside) if each] or [valley or level]
        # Pulses stand out in a row, and a carrier or a tone in a column. Each try multiplies the chance.
        tries = (
            (level, 1),
            (Level(float(by_row.max()), waterfall.looks(1, count)), len(by_row)),
            (Level(float(by_column.max()), waterfall.looks(bottom - top, 1)), count),
        )
        lowest = min(references)
        surprise = max(
            each.surprise_over(lowest) - np.log(3 * len(references) * number) for each, number in tries
        )
        noise = beneath = references[0].power
        if in_time and beside and (gain := _in_time(waterfall, free, around, sides.ravel())):
            beneath = noise * beside.power / gain.power
            noise = min(noise, beneath)
        spread = count / (box.bandwidth * size) * max((bottom - top) / max(last - first, 1e-3), 1)
        density = noise + (level.power - noise) * spread
        loudest = waterfall.origin + int((top + by_row.argmax() + 0.5) * waterfall.row_length)
        return Contrast(density, noise, beneath, not (in_time or beside), surprise, loudest)


def _in_time(waterfall: Waterfall, free: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Level | None:
    """The level of these columns in the rows in which most of them are free."""
    places = rows[:, None] * waterfall.size + columns
    clear = free.take(places)
    counts = clear.sum(1)
    usable = np.flatnonzero(counts > len(columns) / 2)
    if not len(usable) or waterfall.looks(len(usable), len(columns)) < _FEWEST_LOOKS:
        return None
    means = (waterfall.power.take(places[usable]) * clear[usable]).sum(1) / counts[usable]
    if not len(means := means[means > 0]):  # digital silence
        return Level(float(waterfall.least), waterfall.looks(len(usable), len(columns)))
    return Level(
        _censored_mean(means, waterfall.looks(1, len(columns))) + float(waterfall.least),
        waterfall.looks(len(means), len(columns)),
    )


def _in_frequency(
    waterfall: Waterfall, power: np.ndarray, free: np.ndarray
) -> tuple[Level | None, Level | None]:
    """From the pixels on both sides, (n_rows, 2, n_columns): the free ones' level, or else the lowest.

    The two sides are averaged, so that a stopband on one of them does not pass for the noise.
    """
    if not power.size:
        return None, None
    counts = free.sum(0)
    means = (power * free).sum(0) / np.maximum(counts, 1)
    usable = counts > len(power) / 4
    levels = [
        _censored_mean(side[clear], waterfall.looks(len(power) / 2, 1))
        for side, clear in zip(means, usable, strict=True)
        if clear.any()
    ]
    looks, least = waterfall.looks(len(power), counts[usable].sum() / len(power)), float(waterfall.least)
    if levels and looks >= _FEWEST_LOOKS:
        return Level(sum(levels) / len(levels) + least, looks), None
    return None, Level(float(power.mean(0).min(1).mean()) + least, waterfall.looks(len(power), 2))


def _censored_mean(values: np.ndarray, looks: float) -> float:
    """The mean without what stands four standard deviations over the median, which is no noise."""
    median = np.sort(values)[(len(values) - 1) // 2]
    return float(values[values <= median * (1 + 4 * looks**-0.5 + 5 / looks)].mean())
