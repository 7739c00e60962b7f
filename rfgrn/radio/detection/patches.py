"""Rough rectangles around whatever stands over the floor of a waterfall, strongest first.

Each seed grows in frequency and time by turns. The patch then claims its cells, so that its skirts seed
nothing more.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from rfgrn.radio.detection.bands import Band, clamp, leading, odd, opening, runs
from rfgrn.radio.detection.floor import Floor
from rfgrn.radio.detection.seeds import find_seeds
from rfgrn.radio.detection.spectra import Waterfall, count_looks, noise_ceiling
from rfgrn.radio.quantiles import median

PACKET = 40.0  # duration times bandwidth from which a burst is more than a pulse
_SPLATTER = 10**-3.3  # of a signal's power: what it may spread over the whole band
_VALLEY = (2, 6)  # the rise that marks a neighbour, after a valley at the floor and one far over it
_LONG_ROW = 1024  # samples; a row this long may hold a whole packet
_WANDER = 4  # how far a spur may rise over its quiet level


@dataclass(frozen=True)
class Patch:
    """A stretch of one band that holds a signal.

    Attributes
    ----------
    slack : int
        Samples by which `start` and `stop` may be wrong.
    band, core : Band
        As far as its skirts reach, and where most of its power lies.
    noise, spurs : ndarray of shape (n_bins,)
        The floor across the whole band.
    density : float
        The signal's mean power in the bins of `core`.
    calm : (int, int) or None
        For a steady signal with bursts on top, a span in which it is alone.
    """

    start: int
    stop: int
    slack: int
    band: Band
    core: Band
    noise: np.ndarray
    spurs: np.ndarray
    density: float
    calm: tuple[int, int] | None = None


def on_threshold(level: float) -> tuple[float, float]:
    """The power over the floor that tells on from off at a given SNR, and the looks needed to tell."""
    level = max(level, 0.5)
    threshold = min(np.sqrt(1 + level), 5)
    # The log of a mean of n looks deviates by 1 / √n; half way to the on level is five such deviations.
    return max(threshold, level / 200), max((10 / np.log1p(level)) ** 2, 4)


def find_patches(waterfall: Waterfall, floor: Floor) -> list[Patch]:
    """The patches of a block, in the order of their seeds."""
    plane = _Plane(waterfall, floor)
    noise, spurs = (part.astype(float) * waterfall.unit for part in (floor.noise, floor.spurs))
    patches = []
    for seed in find_seeds(plane.ratio, waterfall.per_row, floor.doubt):
        if plane.claimed[seed.row + seed.height // 2, seed.centre]:
            continue
        rows = slice(seed.row, seed.row + seed.height)
        bins = (seed.centre + np.arange(-(seed.width // 2), seed.width // 2 + 1)) % len(noise)
        if plane.unclaimed[rows, bins].mean() < seed.threshold:
            continue
        spans, bins, core, slack = plane.grow(rows, bins)
        for first, last in spans:
            gain = float(floor.gain[first:last].mean())
            # A floor that is high only while the signal is on is the signal's own skirt.
            around = floor.gain[max(2 * first - last, 0) : 2 * last - first]
            lasting = min(gain, median(around)) if gain > 1 else 1
            excess = plane.unclaimed[first:last, core].mean(0, dtype=float) - 1
            patches.append(
                Patch(
                    *waterfall.span(first, last),
                    slack=slack * waterfall.row_length,
                    band=Band.of_bins(bins, len(noise)),
                    core=Band.of_bins(core, len(noise)),
                    noise=noise if lasting == 1 else noise * lasting,
                    spurs=spurs,
                    density=float(np.mean(excess.clip(0) * plane.shape[core])) * waterfall.unit * gain,
                )
            )
        plane.claim(slice(max(spans[0, 0] - 1, 0), spans[-1, 1] + 1), bins)
    return patches


def _sides(spectrum: np.ndarray, peak: int) -> np.ndarray:
    """All the way round from `peak`, downwards and upwards: (2, n_bins)."""
    size, twice = len(spectrum), np.concatenate([spectrum, spectrum])
    return np.array([twice[peak + size : peak : -1], twice[peak : peak + size]])


def _slope_length(side: np.ndarray, edge: float, ripple: float) -> int:
    """The bins from a peak down one `side` to the floor, which lies under `edge`, or to a valley."""
    lowest = np.minimum.accumulate(side)
    stop = leading((side > edge) & (side < lowest * lowest.clip(*_VALLEY) * ripple))
    return int(np.argmin(side[: stop + 1]))


def _with_sidebands(sides: np.ndarray, reach: list[int], edge: float) -> list[int]:
    """`reach`, carried over the valleys that Manchester and pulse-position codes leave beside a carrier."""
    near = max(reach)
    beyond = sides[:, near : sides.shape[1] // 2 + 1]
    mirrored = (beyond.min(0) > edge) & (beyond.max(0) < 3 * beyond.min(0))
    length = int(np.argmax(np.append(0, np.cumsum(np.where(mirrored, 1, -1)))))
    lobes = beyond[:, :length]
    if length < 2 * near + 4 or lobes.max() > sides[0, 0] / 3:
        return reach
    if (lobes - 1).sum() < 0.25 * (sides[:, :near] - 1).sum():
        return reach
    half = sides.shape[1] // 2
    return [near + length if near + length < half / 2 else half] * 2  # pulses so short alias all round


def _bins_over(spectrum: np.ndarray, peak: int, edge: float) -> np.ndarray:
    """The bins around `peak` as far as `spectrum` stays over `edge`."""
    size = len(spectrum)
    below, above = map(leading, _sides(spectrum, peak) > edge)
    return (peak + np.arange(1 - below, above))[:size] % size


def _band_sums(cells: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Each row's sum over consecutive `bins`, which may go round. Slices are far quicker than a gather."""
    stop = bins[0] + len(bins)
    return np.einsum("rk->r", cells[:, bins[0] : stop]) + cells[:, : max(stop - cells.shape[1], 0)].sum(1)


class _Plane:
    """Power over the floor, less what stronger patches have explained."""

    def __init__(self, waterfall: Waterfall, floor: Floor) -> None:
        self.waterfall, self.noise, self.shape = waterfall, floor.noise, floor.noise + _WANDER * floor.spurs
        self.ratio = waterfall.power / self.shape
        if floor.gain.max() > 1:
            self.ratio /= floor.gain[:, None]
        self.claimed = np.zeros(self.ratio.shape, bool)
        self.splatter = np.zeros(len(self.ratio), np.float32)

    @cached_property
    def unclaimed(self) -> np.ndarray:
        return self.ratio.copy()

    def claim(self, rows: slice, bins: np.ndarray) -> None:
        power = _band_sums(self.waterfall.power[rows], bins) / len(self.shape)
        self.splatter[rows] = np.maximum(self.splatter[rows], _SPLATTER * power)
        self.ratio[rows] /= 1 + self._side_lobes(rows, bins, power)
        self.claimed[rows, bins] = True
        self.unclaimed[rows] = self.ratio[rows] / (1 + self.splatter[rows, None] / self.shape)
        np.copyto(self.unclaimed[rows], 1, where=self.claimed[rows])

    def _side_lobes(self, rows: slice, bins: np.ndarray, power: np.ndarray) -> np.ndarray | float:
        """A ceiling, over the floor, on the side lobes of the signal in `bins`, whose rows have `power`.

        Square keying leaves lobes that fall with the square of the distance on both sides. No neighbours do.
        """
        size, half = len(self.shape), len(bins) // 2
        inner = self.ratio[rows][3:-3]  # the clicks at a burst's ends fall off in the same way
        if not (1 < half < size / 8 and len(inner)):
            return 0
        distance = np.abs((np.arange(size) - bins[half] + size // 2) % size - size // 2).clip(half)
        beside = (bins[half] + np.outer((-1, 1), np.arange(half, 4 * half))) % size
        excess = (inner.mean(0) - 1) * self.shape * distance**2
        scales = excess[beside].reshape(6, half).mean(1)
        if not 0 < scales.max() < 3 * scales.min():
            return 0
        # Lobes peak at twice their mean, and as much again is margin.
        return np.outer(power / power.mean(), 4 * scales.mean() / (self.shape * distance**2))

    def grow(self, seed: slice, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The runs of rows, the bins, the core bins and the slack in rows of the signal at a seed."""
        flash = self._flash(seed, bins)
        if flash is not None:
            return np.array([[seed.start, seed.stop]]), *flash, 1
        rows, core = seed, bins
        for _ in range(6):
            bins, new_core = self._spread(rows, core)
            spans, slack = self._last(seed, rows, new_core)
            new_rows = slice(spans[0, 0], spans[-1, 1])
            settled = new_rows == rows or (np.array_equal(new_core, core) and rows != seed)
            rows, core = new_rows, new_core
            if settled:
                break
        return spans, bins, core, slack

    def _flash(self, seed: slice, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The bins and core of a wide burst that is over within a row or two, if the seed lies in one.

        Its spectrum is a single look, full of nulls that would pass for valleys, so it is smoothed widely.
        """
        size, row = len(self.shape), seed.start
        if seed.stop - row > 1 or self.waterfall.row_length < _LONG_ROW:
            return None
        excess = self.unclaimed[row].astype(float) - 1
        beside = [self.unclaimed[at] - 1 for at in (row - 2, row + 2) if 0 <= at < len(self.unclaimed)]
        for width in (odd(size / 12), odd(size / 40), odd(size / 128)):
            smooth = ndimage.uniform_filter1d(excess, width, mode="wrap")
            peak = inside[np.argmax(smooth[inside])]
            noise = noise_ceiling(count_looks(self.waterfall.per_row, width), 3) - 1
            core = _bins_over(smooth, peak, max(smooth[peak] / 8, noise))
            if len(core) > 2 * width and smooth[peak] * width < 0.6 * excess[core].sum():
                bins = _bins_over(smooth, peak, max(smooth[peak] / 300, noise))
                alone = not self.claimed[max(row - 1, 0) : row + 2, bins].any()
                brief = all(other[bins].mean() < 0.1 * excess[bins].mean() + noise for other in beside)
                return (bins, core) if alone and brief else None
        return None

    def _spectrum(self, rows: slice, inside: np.ndarray) -> np.ndarray:
        """The mean of `rows`. If the signal `inside` is even throughout, bursts across it are left out."""
        cells = self.unclaimed[rows]
        if len(cells) < 32:
            return cells.mean(0, dtype=float)
        parts = cells[: len(cells) // 8 * 8].reshape(8, -1, cells.shape[1]).mean(1).astype(float)
        mean, own = parts.mean(0), parts[:, inside].mean(1)
        if own.min() < median(own) / 1.3:
            return mean
        usual = np.median(parts, axis=0)
        return np.where(mean > 2 * usual, usual, mean)

    def _spread(self, rows: slice, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bins from the peak `inside` out to the floor or a valley, and those that hold its power."""
        size = len(self.shape)
        spectrum = self._spectrum(rows, inside)
        clear = np.flatnonzero(self.shape < 1.5 * self.noise)
        if 0 < len(clear) < size:  # a spur would look like a valley
            clear = np.concatenate([clear[-1:] - size, clear, clear[:1] + size])
            spectrum = np.maximum(spectrum, np.interp(np.arange(size), clear, spectrum[clear % size]))
        taken = self.claimed[rows].mean(0) > 0.5
        frames = (rows.stop - rows.start) * self.waterfall.per_row
        needed = max(on_threshold(spectrum[inside].mean() - 1)[1], 16)
        width = odd(clamp(2 * needed / frames, len(inside) / 12, size / 4))
        smooth = ndimage.uniform_filter1d(spectrum, width, mode="wrap")
        looks = count_looks(frames, width)
        smooth[taken] = 1
        peak = inside[np.argmax(smooth[inside])]
        edge = min(max(1.25, noise_ceiling(looks, 2)), (1 + smooth[peak]) / 2)
        sides = _sides(smooth, peak)
        reach = [_slope_length(side, edge, noise_ceiling(looks, 3)) for side in sides]
        if not taken.any():
            reach = _with_sidebands(sides, reach, edge)
        if sum(reach) >= size:
            reach = [reach[0], size - 1 - reach[0]]
        bins = np.arange(peak - reach[0], peak + reach[1] + 1) % size
        power = np.maximum(spectrum[bins] - 1, 1e-6) * self.noise[bins]
        sidebands = np.minimum(power, 3 * opening(power, 5))
        if sidebands.sum() > 0.15 * power.sum():  # keyed: the edges are in the sidebands, not the carrier
            power = sidebands
        low, high = np.searchsorted(np.cumsum(power) / power.sum(), [0.02, 0.98])
        margin = 1 + (high - low) // 12
        return bins, bins[max(low - margin, 0) : high + margin + 1]

    def _last(self, seed: slice, rows: slice, core: np.ndarray) -> tuple[np.ndarray, int]:
        """The runs of rows in which `core` is on, from the seed's as far as they belong together."""
        power = _band_sums(self.unclaimed, core).astype(float) / len(core)
        threshold, needed = on_threshold(max(power[rows].mean(), median(power[seed])) - 1)
        height = odd(min(needed / count_looks(self.waterfall.per_row, len(core)) + 0.9, len(power)))
        on = ndimage.uniform_filter1d(power, height) > threshold
        if not on[seed].any():
            on[seed] = True
        spans = runs(on, height // 2)
        at = int(np.searchsorted(spans[:, 1], seed.start + np.argmax(power[seed] * on[seed]), side="right"))
        own = power[slice(*spans[at])]
        cycles_per_row = self.waterfall.row_length * len(core) / len(self.shape)
        inner = own[1:-1] if len(own) > 2 else own
        if len(own) * cycles_per_row > 4 * PACKET and inner.std() < 0.5 * inner.mean():
            return spans[at : at + 1], height
        # A pulse, a syllable or part of a sweep: the rest of its band shows only beside its fellows.
        far = np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > max(8 * len(own), 300 / cycles_per_row)) + 1
        first, last = far[far <= at].max(initial=0), far[far > at].min(initial=len(spans))
        return spans[first:last], height
