"""Bursts on top of a steady signal, which a single search would take for one."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from rfgrn.radio.detection.bands import Band, odd, runs
from rfgrn.radio.detection.floor import Floor
from rfgrn.radio.detection.patches import Patch, find_patches
from rfgrn.radio.detection.spectra import Waterfall, count_looks
from rfgrn.radio.quantiles import median, quantile

_STRETCHES = 32  # of a block; a steady signal is alone in at least a quarter of them
_CLEAR = 10.0  # power over the floor; a lower hump may be the floor's own unevenness
_WIDEST = 0.75  # cycles a sample; what is wider and carries bursts is the floor
_UNLIKE = 3.0  # the ratio of widths from which two signals in one band can be told apart
_RISE = 1 / 3  # of a steady signal's power: more than its own modulation adds
_LOOKS = 400  # behind a power that is to be good to 5%


def find_layered_patches(waterfall: Waterfall, floor: Floor) -> list[Patch]:
    """The patches of a block, with bursts kept apart from the steady signals beneath them.

    The bursts are found with those signals counted as floor, and wiped out before the rest is searched.
    """
    power = waterfall.power
    rows, size = len(power) // _STRETCHES, power.shape[1]
    if rows < 2:
        return find_patches(waterfall, floor)
    stretches = power[: rows * _STRETCHES].reshape(_STRETCHES, rows, size).mean(1)
    quiet = np.sort(stretches, axis=0)[_STRETCHES // 4]
    height = quiet / (floor.noise + floor.spurs)
    steady = [bins for bins in _bin_runs(height > 1.4) if quantile(height[bins], 0.75) > _CLEAR]
    steady = [bins for bins in steady if len(bins) < _WIDEST * size and _is_overlaid(waterfall, bins)]
    if not steady:
        return find_patches(waterfall, floor)
    beneath = np.zeros_like(quiet)
    for bins in steady:
        beneath[bins] = quiet[bins]
    # To a narrower burst a steady signal is noise, and to a wider one a spur.
    floors = {
        -1: replace(floor, noise=np.maximum(floor.noise, 1.1 * beneath)),
        1: replace(floor, spurs=floor.spurs + beneath),
    }
    wiped, overlays = power.copy(), []
    for way, raised in floors.items():
        for patch in find_patches(waterfall, raised):
            under = [
                bins
                for bins in steady
                if (patch.core.width * size / len(bins)) ** way > _UNLIKE and _lies_on(waterfall, patch, bins)
            ]
            if under:
                cells = np.concatenate([patch.band.bins(size), *under])
                wiped[_rows(waterfall, patch, margin=1), cells] = quiet[cells]
                overlays.append(patch)
    patches = find_patches(replace(waterfall, power=wiped), floor)
    return [replace(patch, calm=_calm(waterfall, patch, overlays)) for patch in patches] + overlays


def _bin_runs(mask: np.ndarray) -> list[np.ndarray]:
    """The bins of each run of true values in a spectrum, which goes round."""
    origin = int(mask.argmin())
    return [(origin + np.arange(*run)) % len(mask) for run in runs(np.roll(mask, -origin), 2)]


def _is_overlaid(waterfall: Waterfall, bins: np.ndarray) -> bool:
    """Whether `bins` hold an even level throughout, over which they, or both their flanks, rise at times."""
    count, size = waterfall.power.shape
    height = odd(min(_LOOKS / count_looks(waterfall.per_row, len(bins)), count / 16))
    inside, below, above = (
        ndimage.uniform_filter1d(waterfall.power.take((bins + shift) % size, axis=1).mean(1), height)
        for shift in (0, -len(bins), len(bins))
    )
    lowest, base, usual = np.quantile(inside, [0, 0.25, 0.4])
    flanks = np.minimum(below / (median(below) + 1e-30), above / (median(above) + 1e-30))
    is_even = lowest > base / 2 and usual < 1.15 * base
    return bool(is_even and (inside.max() > (1 + _RISE) * usual or flanks.max() > 3))


def _lies_on(waterfall: Waterfall, patch: Patch, bins: np.ndarray) -> bool:
    """Whether a patch adds power to the steady signal in `bins`, where FM or FSK would only move it."""
    size = waterfall.power.shape[1]
    band, core = Band.of_bins(bins, size), patch.core
    if band.gap(core) > -min(band.width, core.width) / 2:
        return False
    total = waterfall.power.take(np.union1d(bins, core.bins(size)), axis=1).sum(1)
    return bool(total[_rows(waterfall, patch)].mean() > (1 + _RISE) * quantile(total, 0.4))


def _rows(waterfall: Waterfall, patch: Patch, margin: int = 0) -> slice:
    first, last = ((at - waterfall.start) // waterfall.row_length for at in (patch.start, patch.stop))
    return slice(max(first - margin, 0), last + margin)


def _calm(waterfall: Waterfall, patch: Patch, overlays: list[Patch]) -> tuple[int, int] | None:
    """The longest span in which a steady patch is alone; None for a patch that is not steady, or alone."""
    if (patch.start, patch.stop) != (waterfall.start, waterfall.stop):
        return None
    alone = np.ones(len(waterfall.power), bool)
    for overlay in overlays:
        if overlay.band.gap(patch.core) < 0:
            alone[_rows(waterfall, overlay, margin=1)] = False
    if alone.all() or not alone.any():
        return None
    return waterfall.span(*max(runs(alone), key=lambda run: run[1] - run[0]))
