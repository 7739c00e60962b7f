"""A receiver's own lines: the spike at 0 Hz with its skirt, and weak steady spurs."""

from functools import cache, partial

import numpy as np
from scipy import ndimage

from rfgrn.radio.detection.bands import Band, leading, runs, wrap
from rfgrn.radio.detection.carriers import has_sidebands_at_zero, is_transmitter
from rfgrn.radio.detection.measurement import Signal
from rfgrn.radio.detection.seeds import SIGMAS, WEAKEST
from rfgrn.radio.detection.spectra import Waterfall, mean_spectrum, middle, noise_ceiling, read
from rfgrn.radio.detection.structure import FEWEST_LOOKS, has_constant_envelope, has_structure
from rfgrn.radio.samples import Samples

STRONGEST_SPUR = 0.3  # of the noise power in the whole band; a stronger steady line is a carrier
_WEAKEST_STATION = 0.02  # likewise; from here a line is tested for modulation
_LOBE = 2  # bins on each side of a line that the window spreads it over
_TESTED = 1 << 17  # samples


def find_spurs(samples: Samples, waterfall: Waterfall, quiet: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The part of the `quiet` spectrum over `noise` that the receiver makes itself, (n_bins,)."""
    size = len(quiet)
    excess = np.maximum(quiet - noise, 0)
    raised = quiet > noise * max(1.3, noise_ceiling(len(waterfall.power) * waterfall.per_row / 2, 3))
    spurs = np.zeros_like(noise)
    if raised[0] and not _is_flat_topped(samples, waterfall, quiet, noise):
        spike = _dc_spike(samples, waterfall, excess, noise, raised)
        spurs[spike] = excess[spike]
    humps = [np.arange(*run) - size // 2 for run in runs(np.fft.fftshift(raised & (spurs == 0)))]
    weak = [bins for bins in humps if len(bins) <= 12 and excess[bins].sum() < STRONGEST_SPUR * noise.sum()]
    if weak:
        start, stop = waterfall.calm_span(quiet, np.concatenate(weak), _TESTED)
        zoom = int(np.clip((stop - start) // (2 * size), 1, 32))
        fine = mean_spectrum(samples, start, stop, min(size * zoom, (stop - start) // 2 * 2), _TESTED)[0]
        steady_gain = cache(partial(_has_steady_gain, waterfall, noise))  # few blocks need it at all
        for bins in weak:
            inside = fine[Band.of_bins(bins, size).bins(len(fine))] / waterfall.unit - noise[bins].mean()
            # A line keeps its power in a few bins however fine they are. A modulated signal does not.
            is_line = np.sort(inside)[-5:].sum() * size / len(fine) > 0.5 * excess[bins].sum()
            # A faint one may wander, most of all near 0 Hz.
            faint = excess[bins].max() < noise[bins].mean() * (10 if 0 in bins else 2)
            strong = excess[bins].sum() > _WEAKEST_STATION * noise.sum()
            if is_line and strong and 0 not in bins and steady_gain():
                span = middle(waterfall.start, waterfall.stop, 4 * _TESTED)
                floor = noise[bins].sum() / size * waterfall.unit
                is_line = not is_transmitter(samples, *span, Band.of_bins(bins, size), floor)
            if is_line or (faint and np.count_nonzero(excess[bins] > excess[bins].max() / 2) <= 3):
                spurs[bins] = excess[bins]
    return spurs


def clear_lines(waterfall: Waterfall, height: np.ndarray) -> list[float]:
    """The frequencies of the spurs that noise cannot explain, the highest first, but for the one at 0 Hz.

    `height` is their power over the noise in each bin.
    """
    size, height = len(height), np.fft.fftshift(height)
    least = max(noise_ceiling(len(waterfall.power) * waterfall.per_row / 2, SIGMAS), WEAKEST) - 1
    humps = [(low, high) for low, high in runs(height > 0).tolist() if not low <= size // 2 < high]
    peaks = sorted((low + int(height[low:high].argmax()) for low, high in humps), key=lambda at: -height[at])
    return [peak / size - 0.5 for peak in peaks if height[peak] > least]


def _has_steady_gain(waterfall: Waterfall, noise: np.ndarray) -> bool:
    """Whether the floor holds still. A receiver that ducks under strong bursts modulates its own spurs."""
    levels = np.minimum(waterfall.power[:, ::4] / noise[::4], 3).mean(1)
    low, high = np.quantile(ndimage.uniform_filter1d(levels, 5), [0.03, 0.9])
    return bool(low > 0.7 * high)


def _is_flat_topped(samples: Samples, waterfall: Waterfall, quiet: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the hump at 0 Hz has no peak in a finer spectrum, as a spike and a 1 / f skirt both have."""
    start, stop = waterfall.calm_span(quiet, np.arange(-_LOBE, _LOBE + 1), _TESTED)
    zoom = min((stop - start) // (2 * len(quiet)), 8)
    if zoom < 4 or quiet[0] < noise[0] * (4 if stop - start > FEWEST_LOOKS * len(quiet) / 4 else 20):
        return False
    fine = mean_spectrum(samples, start, stop, zoom * len(quiet), _TESTED)[0]
    away = np.arange(zoom // 2, zoom + 1)
    return bool(fine[[-1, 0, 1]].mean() < (fine[away] + fine[-away]).mean())


def _dc_spike(
    samples: Samples, waterfall: Waterfall, excess: np.ndarray, noise: np.ndarray, raised: np.ndarray
) -> np.ndarray:
    """The bins of the spike at 0 Hz; none if what lies there is a signal."""
    size = len(excess)
    reach = max(min(leading(raised[: size // 2]), leading(raised[: size // 2 : -1]) + 1), _LOBE)
    for way in (-1, 1):  # no further than the foot of a neighbour
        side = excess[way * np.arange(reach + 1)]
        reach = max(leading(side < 2 * np.minimum.accumulate(side) + noise[0]) - 1, _LOBE)
    away = np.arange(_LOBE, reach + 1)
    skirt = (excess[away] + excess[-away]) / 2
    bins = np.arange(-reach, reach + 1)
    # A skirt falls at least about as fast as 1 / f.
    falls = excess[0] > 1.5 * skirt[0] and np.all(
        skirt < 1.5 * skirt[0] * (_LOBE / away) ** 0.8 + noise[away]
    )
    if not falls or excess[0] < max(excess[1], excess[-1]):
        return bins[:0]
    start, stop = waterfall.calm_span(excess + noise, bins, _TESTED)
    if _outweighs_offset(
        samples, start, stop, excess[bins].sum() / size * waterfall.unit, noise.mean() * waterfall.unit
    ):
        return bins[:0]
    if has_structure(samples, start, stop, Band.around(0, (2 * min(reach, 8) + 1) / size), flat=False):
        return bins[:0]
    if waterfall.power[:, 0].mean() > 1.3 * (excess + noise)[0]:  # a burst on it; AM adds nothing there
        return bins
    # The calm span of AM is a pause, so its sidebands are looked for in all of the block.
    stop = min(waterfall.stop, waterfall.start + _TESTED)
    return bins[:0] if has_sidebands_at_zero(samples, waterfall.start, stop) else bins


def is_hum(samples: Samples, signal: Signal) -> bool:
    """Whether a signal is mains hum: steady lines about 0 Hz, the strongest a pair with no carrier."""
    if not _is_steady_at_zero(samples, signal) or signal.in_lines < 0.9:
        return False
    size = 2 ** int(np.log2(min(512 / signal.band.width, signal.duration)))
    spectrum = mean_spectrum(samples, signal.start, signal.stop, size, _TESTED)[0]
    bins = signal.band.bins(size)
    peak = bins[np.argmax(spectrum[bins])]
    return bool(spectrum[-peak] > spectrum[peak] / 2 > spectrum[0]) and not _circles(samples, signal)


def is_dc_residue(samples: Samples, signal: Signal) -> bool:
    """Whether a signal is only the spike, whose wander was too ragged to pass for a skirt."""
    if not _is_steady_at_zero(samples, signal) or signal.in_lines < 0.5:
        return False
    stop = min(signal.stop, signal.start + 4 * _TESTED)
    if not signal.bare and _outweighs_offset(samples, signal.start, stop, signal.power, signal.noise.mean()):
        return False
    if _circles(samples, signal) or has_sidebands_at_zero(samples, signal.start, stop):
        return False
    if signal.bare and signal.duty > 0.9:  # the offset drifts, or steps with the receiver's gain
        return True
    return not has_structure(samples, signal.start, stop, Band.around(0, 2 * signal.band.width), flat=False)


def _outweighs_offset(samples: Samples, start: int, stop: int, power: float, noise_power: float) -> bool:
    """Wander alone is never as strong as all the noise: a spike that strong is mostly a constant."""
    return power > max(noise_power, 5 * abs(read(samples, start, stop)[0].mean(dtype=complex)) ** 2)


def _circles(samples: Samples, signal: Signal) -> bool:
    span = middle(signal.start, signal.stop, 4 * _TESTED)
    return has_constant_envelope(samples, *span, Band.around(0, 2 * signal.band.width))


def _is_steady_at_zero(samples: Samples, signal: Signal) -> bool:
    reaches_an_end = signal.start == 0 or signal.stop == len(samples)
    return reaches_an_end and 2 * abs(wrap(signal.band.centre)) <= signal.band.width <= 0.03
