"""The noise floor of a block: what the receiver would show with every transmitter off.

Bursts drop out of each bin's quiet level. What is left is noise, spurs and steady signals, which are told
apart by their shape and, where shape cannot decide, by `has_structure`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rfgrn.radio.detection.bands import Band, clamp, leading, odd, opening, runs, wrap
from rfgrn.radio.detection.spectra import Waterfall, count_looks, middle, noise_ceiling
from rfgrn.radio.detection.spurs import find_spurs
from rfgrn.radio.detection.structure import FEWEST_LOOKS, has_constant_envelope, has_structure, pause_power
from rfgrn.radio.quantiles import median
from rfgrn.radio.samples import Samples

DYNAMIC_RANGE = 1e8  # of the strongest cell over the floor, so that a file without noise has one
_NARROW = 1 / 8  # a steady hump narrower than this is never the floor
_STOPBAND = 300.0  # the floor is held within this ratio of its top: stopbands hold only aliases
_UNSEEN = 100.0  # the SNR assumed for a signal that leaves no noise in sight
_TESTED = 1 << 15  # samples in a test for structure
_SHORTEST_STEP = 1 << 13  # samples; a shorter rise of the whole band is a burst


@dataclass(frozen=True)
class Floor:
    """The floor at row t and bin f of a waterfall is gain[t] * (noise[f] + spurs[f]).

    `doubt` is the factor by which the estimate may be too low.
    """

    noise: np.ndarray
    spurs: np.ndarray
    gain: np.ndarray
    doubt: float


def estimate_floor(samples: Samples, waterfall: Waterfall) -> Floor:
    power = waterfall.power
    size = power.shape[1]
    frames = len(power) * waterfall.per_row
    quiet = np.maximum(_quiet_spectrum(waterfall), max(float(power.max()), 1e-20) / DYNAMIC_RANGE)
    width = odd(clamp(400 / frames, max(size / 32, 3), size / 3))
    smooth = ndimage.median_filter(np.tile(quiet, 3), width)[size:-size]
    noise = _remove_steady_signals(samples, waterfall, quiet, smooth)
    noise = np.maximum(ndimage.maximum_filter1d(noise, 3, mode="wrap"), noise.max() / _STOPBAND)
    spurs = find_spurs(samples, waterfall, quiet, noise)
    gain = _follow_gain(samples, waterfall, noise, spurs)
    return Floor(noise, spurs, gain, 1.1 + 4 / count_looks(frames, width) ** 0.5)


def _quiet_spectrum(waterfall: Waterfall) -> np.ndarray:
    """Each bin's mean power over the stretches of time that are about as weak as its weakest."""
    power = waterfall.power
    count = int(clamp(len(power) * waterfall.per_row // 16, 1, 32))
    rows = len(power) // count
    stretches = power[: count * rows].reshape(count, rows, -1).mean(1)
    looks = count_looks(rows * waterfall.per_row, 1)
    low = np.sort(stretches, axis=0)[count // 8]
    quiet = stretches <= low * (noise_ceiling(looks, 3) / noise_ceiling(looks, -1.2))
    return stretches.mean(0, where=quiet)


def _remove_steady_signals(
    samples: Samples, waterfall: Waterfall, quiet: np.ndarray, smooth: np.ndarray
) -> np.ndarray:
    """`smooth` without its narrow humps, and without the wide ones that are signals, highest first."""
    size = len(smooth)
    opened = opening(smooth, odd(size * _NARROW), mode="wrap")
    noise, undecided = opened.copy(), np.ones(size, bool)
    while undecided.any():
        peak = int(np.argmax(opened * undecided))
        sides = [(peak + way * np.arange(size)) % size for way in (-1, 1)]
        drop = max(opened[peak] / 10, np.sqrt(opened[peak] * min(opened.min(), opened[peak] / 3)))
        reach = [leading((opened[side] > drop) & undecided[side]) for side in sides]
        top = (peak + np.arange(1 - reach[0], reach[1]))[:size] % size
        feet = [_foot(opened[side], edge) for side, edge in zip(sides, reach, strict=True)]
        hump = (peak + np.arange(-feet[0], feet[1] + 1))[:size] % size
        bases = [float(opened[side[foot]]) for side, foot in zip(sides, feet, strict=True)]
        fills_band = len(top) > 0.85 * size
        undecided[hump] = False
        if len(top) < size * _NARROW or not (fills_band or opened[peak] > 2 * max(bases)):
            continue
        band = Band.of_bins(top, size)
        shaped = not fills_band and _has_signal_shape(
            band,
            len(hump) / size,
            quiet[top] / opened[top],
            opened[peak] / max(bases),
            waterfall.stop - waterfall.start,
        )
        density = median(quiet[top]) * waterfall.unit
        paused = pause_power(samples, *middle(waterfall.start, waterfall.stop, _TESTED), band, density)
        if paused < np.inf:
            return np.minimum(noise, max(paused / band.width, density / DYNAMIC_RANGE) / waterfall.unit)
        elif shaped or _is_modulated(samples, waterfall, quiet, top):
            base = opened[peak] / _UNSEEN if fills_band else np.geomspace(bases[0], bases[1], len(hump))
            noise[hump] = np.minimum(noise[hump], base)
    return noise


def _foot(side: np.ndarray, edge: int) -> int:
    """Where one side of a hump, listed from its peak, levels out beyond the `edge` of its top."""
    ahead = max(len(side) // 24, 2)
    falling = side[edge:-ahead] > 1.2 * side[edge + ahead :]
    return min(edge + leading(falling) + ahead // 2, len(side) - 1)


def _has_signal_shape(top: Band, base_width: float, excess: np.ndarray, height: float, length: int) -> bool:
    """A receiver's passband is flat on top, and either centred and far over its stopband, or gentle."""
    peaked = np.mean(excess > 2) > 0.4
    if abs(wrap(top.centre)) + top.width / 2 > 0.46:  # perhaps the high end of a sloping floor
        return bool(peaked)
    steep = base_width < 1.5 * top.width + 0.04
    centred = abs(wrap(top.centre)) < 0.03
    unlike_filter = top.width < 0.3 and height < 10 if centred else top.width < 0.5
    too_short_to_test = top.width < 0.4 and top.width * length < FEWEST_LOOKS and height > 4
    return bool(peaked or (steep and unlike_filter) or too_short_to_test)


def _is_modulated(samples: Samples, waterfall: Waterfall, quiet: np.ndarray, top: np.ndarray) -> bool:
    band = Band.of_bins(top, len(quiet))
    # What fills the passband and carries narrower bursts is the floor, whatever interference is in it.
    rise = waterfall.power.mean(0)[top] / quiet[top]
    if band.width > 0.6 and rise.max() > 10 * median(rise):
        return False
    span = waterfall.calm_span(quiet, top, _TESTED)
    # FM by a tone is all lines, which the tests for structure leave out.
    spread = ndimage.uniform_filter1d(quiet[top], odd(len(top) / 4)).max() < 2.2 * quiet[top].mean()
    if (
        spread
        and band.width < 0.6
        and has_constant_envelope(samples, *span, Band.around(band.centre, 1.3 * band.width))
    ):
        return True
    # The peak of a dome is no separate signal, and without it the rest would pass for noise.
    low, high = np.quantile(quiet[top], [0.2, 0.8])
    dome = bool(band.width < 0.6 and high > 4 * low and 0.3 < np.argmax(quiet[top]) / len(top) < 0.7)
    return has_structure(samples, *span, band) or (dome and has_structure(samples, *span, band, flat=False))


def _follow_gain(samples: Samples, waterfall: Waterfall, noise: np.ndarray, spurs: np.ndarray) -> np.ndarray:
    """The floor's rise in each row: where the whole passband stays high for long with nothing but noise."""
    power = waterfall.power
    size = power.shape[1]
    gain = np.ones(len(power), np.float32)
    rows = odd(max(_SHORTEST_STEP / waterfall.row_length, 3))
    if len(power) < 2 * rows:
        return gain
    passband = (noise > noise.max() / 30) & (spurs == 0)
    parts = np.abs(wrap(np.fft.fftfreq(size)[:, None] - np.arange(16) / 16)) <= 1 / 32
    parts &= passband[:, None]
    parts = parts[:, parts.sum(0) >= parts.sum(0).max() / 2]
    levels = power @ (parts / np.maximum(noise @ parts, 1e-30)).astype(np.float32)
    # The second weakest part stays with the noise unless signals fill nearly all of the passband.
    level = np.sort(ndimage.median_filter(levels, (3, 1)), axis=1)[:, levels.shape[1] // 8]
    level = level / noise_ceiling(count_looks(2 * waterfall.per_row, size / 16), -1)
    level = ndimage.median_filter(level, rows, mode="mirror")
    inside = np.flatnonzero(np.fft.fftshift(passband)) - size // 2
    band = Band(inside[0] / size, inside[-1] / size) if len(inside) else Band(-0.5, 0.5)
    for first, last in runs(level > 1.25):
        if last - first < rows:
            continue
        near = slice(max(first - 1, 0), last + 1)
        start, stop = middle(*waterfall.span(first + 1, last - 1), _TESTED)
        if level[near].max() < 1.6 or not has_structure(samples, start, stop, band):
            gain[near] = np.maximum(ndimage.maximum_filter1d(level[near], rows + 2), 1)
    return gain
