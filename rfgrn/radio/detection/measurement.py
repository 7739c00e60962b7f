"""The occupied band of one transmission, from spectra that zoom in on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rfgrn.radio.box import Box, wrap
from rfgrn.radio.detection.spectra import bins_of, lobes, mean_spectrum, noise_ceiling, opening

OCCUPIED = 0.99
CARRIER_BAND = 0.02  # a bare carrier has no bandwidth, so its SNR is over the noise in this much
_SKIRT = 10**-2.6  # of the peak without lines; weaker skirts are left out
_CORE = 0.7  # detected bandwidths from the middle, within which all that stands over the noise counts
_UNEVEN = 2.5  # how far the floor may rise across the band that is searched
_BINS = 96  # across the band, at least, where the signal is long enough
_LINE_BINS = 7  # the window's main lobe
_LARGEST_FFT = 1 << 18
_BUDGET = 1 << 16  # samples read for one spectrum, unless its frames need more
_FEWEST_CYCLES, CARRIER_CYCLES = 24.0, 100.0  # duration times bandwidth: of any box, and of a bare carrier's


class Band(NamedTuple):
    """A measured band in cycles a sample, and whether it is one spectral line with no sidebands."""

    offset: float
    width: float
    bare: bool = False


def occupied_band(
    iq: np.ndarray, box: Box, limits: tuple[float, float], noise: float, rise: np.ndarray
) -> Band | None:
    """The band that holds `OCCUPIED` of a signal's power over the noise; None if the noise hides it.

    Parameters
    ----------
    box : Box
        Where the signal was detected.
    limits : (float, float)
        How far below and above the box's offset its power is sought.
    noise : float
        The power density beneath it.
    rise : ndarray
        The floor over its level at the box, in equal parts of the whole band.
    """
    largest = min(max(box.duration // 3, min(box.duration, 32)), _LARGEST_FFT)
    size, band, width = 0, None, box.bandwidth
    while (wanted := 2 ** int(np.log2(min(2 * _BINS / width, largest)))) > max(2 * size, 4):
        size = wanted
        if (band := _band_at(iq, box, limits, noise, rise, size)) is None:
            break
        width = band.width
    return band


def widened(box: Box, band: Band) -> Box:
    """`box` with this band, made wide enough to hold some independent samples."""
    width = max(band.width, min((CARRIER_CYCLES if band.bare else _FEWEST_CYCLES) / box.duration, 1))
    return replace(box, offset=float(wrap(band.offset)), bandwidth=float(width))


def _band_at(
    iq: np.ndarray, box: Box, limits: tuple[float, float], noise: float, rise: np.ndarray, size: int
) -> Band | None:
    spectrum, frames = mean_spectrum(iq, box.start, box.stop, size, max(_BUDGET, 6 * size))
    bins = bins_of(box.offset + (limits[1] - limits[0]) / 2, sum(limits) + 4 / size, size)
    middles = (np.arange(len(rise)) + 0.5) / len(rise) - 0.5
    spectrum = spectrum.take(bins, mode="wrap") / np.interp(bins / size, middles, rise, period=1)

    beneath = opening(spectrum, _LINE_BINS)
    is_line = spectrum > beneath * 3 * noise_ceiling(frames, 3)
    is_line = ndimage.maximum_filter1d(is_line, 3) & (spectrum > noise * noise_ceiling(frames, 4))
    lines = np.where(is_line, spectrum - np.maximum(beneath, noise), 0).clip(0)
    rest = spectrum - lines
    lines[abs(bins / size - box.offset) > _CORE * box.bandwidth + 3 / size] = 0  # those are spurs

    width = _odd(min(max(100 / frames, 3), max(box.bandwidth * size / 8, 3)))
    smooth = ndimage.uniform_filter1d(rest, width)
    visible = smooth > noise * max(noise_ceiling(max(frames * width / 2.6, 1), 3.5), 1.15)
    # Past the detected band a real floor may rise by itself, so only plain skirts count there.
    in_skirts = abs(bins / size - box.offset) > _CORE * box.bandwidth + 2 / size
    plain = ndimage.maximum_filter1d(smooth > _UNEVEN * noise, _odd(box.bandwidth * size / 4))
    for side in (
        np.flatnonzero(in_skirts & (bins / size < box.offset))[::-1],
        np.flatnonzero(in_skirts & (bins / size > box.offset)),
    ):
        visible[side] &= np.logical_and.accumulate(plain[side])
    sidebands = np.where(visible, rest - noise, 0).clip(0)
    if sidebands.any():
        # The peak is that of the main lobe as a whole, not of a cusp where FM speech rests.
        low, high = _edges(sidebands, 0.9)
        peak = ndimage.uniform_filter1d(sidebands, _odd((high - low) / 2), mode="constant").max()
        sidebands *= smooth - noise > _SKIRT * peak

    # Lines count for no more than the sidebands do, or a carrier would hold the 99% alone.
    share = sidebands.sum() / lines.sum() if lines.sum() > sidebands.sum() else 1
    shaped = sidebands + lines * share if share > 2e-3 else lines
    if not shaped.any():
        return None
    in_lines = float(lines.sum() / (lines + sidebands).sum())
    if in_lines < 0.1:
        shaped = _without_side_lobes(shaped, np.maximum(smooth, noise))
    low, high = _edges(shaped, OCCUPIED)
    middle = _carrier(lines, sidebands) or (low + high - 1) / 2
    band = Band(
        (bins[0] + middle) / size,
        float(high - low) / size,
        bool(high - low < 1.5 * _LINE_BINS and in_lines > 0.8),
    )
    return (
        _centred(band._replace(offset=(bins[0] + (low + high - 1) / 2) / size), spectrum, bins / size)
        if band.width > 0.6
        else band
    )


def _odd(size: float) -> int:
    """The nearest odd length, since only those filter a spectrum and its mirror image alike."""
    return 2 * int(size / 2) + 1


def _edges(power: np.ndarray, share: float) -> np.ndarray:
    """The positions, in bins from the start of `power`, between which the middle `share` of it lies."""
    total = np.zeros(len(power) + 1)
    power.cumsum(out=total[1:])
    return np.interp([total[-1] * (1 - share) / 2, total[-1] * (1 + share) / 2], total, np.arange(len(total)))


def _without_side_lobes(power: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """`power` without the side lobes of square symbols, which noise and neighbours hide unevenly."""
    main = max(lobes(smooth, 4), key=lambda lobe: power[lobe].sum())
    rest = power.copy()
    rest[main] = 0
    # The first side lobe is 13 dB down, and the main lobe a dome, unlike a tone of FSK.
    dome = smooth[main].max() < 4 * smooth[main].mean()
    faint = smooth[rest > 0].max(initial=0) < smooth[main].max() / 8
    return power - rest if dome and faint and rest.sum() < 0.15 * power.sum() else power


def _carrier(lines: np.ndarray, sidebands: np.ndarray) -> float | None:
    """The position in bins of a line that has as much power on one side as on the other, if there is one."""
    peak = int(lines.argmax())
    near = np.arange(max(peak - _LINE_BINS // 2, 0), min(peak + _LINE_BINS // 2 + 1, len(lines)))
    power = lines + sidebands
    below, above = power[: near[0]].sum(), power[near[-1] + 1 :].sum()
    if lines[near].sum() < 0.2 * power.sum() or not below / 1.5 < above < 1.5 * below:
        return None
    return float(np.average(near, weights=lines[near]))


def _centred(band: Band, spectrum: np.ndarray, frequencies: np.ndarray) -> Band:
    """A wide band, moved onto its carrier if it has one, or onto 0 Hz if it has neither that nor edges."""
    turn = np.sum(spectrum * np.exp(2j * np.pi * frequencies)) / spectrum.sum()
    centre = float(np.angle(turn)) / (2 * np.pi)
    if abs(turn) > 0.3 and abs(wrap(centre - band.offset)) > band.width / 4:
        return Band(centre, 1)
    return Band(centre if abs(turn) > 0.05 else 0, band.width) if band.width > 0.9 else band
