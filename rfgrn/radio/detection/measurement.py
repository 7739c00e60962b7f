"""Measuring one transmission: its occupied band from zoomed spectra, and its edges from its envelope."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.box import Box, wrap
from rfgrn.radio.detection.cfar import Contrast, References
from rfgrn.radio.detection.spectra import (
    bins_of,
    lobes,
    mean_spectrum,
    noise_ceiling,
    opening,
    power_of,
    sub_band,
)
from rfgrn.radio.detection.waterfall import Waterfall
from rfgrn.radio.dsp import runs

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

_SLACKS = 4  # times the expected error, within which an edge is sought
_END_CYCLES = 6  # of its bandwidth: a signal that starts or stops so near an end of the samples runs past it
_DEPTH = 12.0  # a silence lies so many times under the packets around it
_GAP_CYCLES, _PACKET_CYCLES = 40, 300  # the least silence, and the least packet, at which a box is cut
_EDGE_SHARE = 0.1  # of the power while on: a strong signal's ringing lies under it
_WIDENING = 1.3  # of the band, so that a keyed edge stays sharp
_PULSE_CYCLES, _PULSE_SAMPLES = 1024, 1 << 16  # of the envelope, at most, from which pulses are measured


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


# What the envelope of a box's band tells: when it starts and stops, and its power while it is on.


def with_edges(
    iq: np.ndarray,
    waterfall: Waterfall,
    box: Box,
    slack: tuple[float, float],
    room: tuple[int, int],
    contrast: Contrast,
    *,
    collides: bool,
) -> Box:
    """`box` with its most likely start and stop: first among the waterfall's rows, then among samples.

    Parameters
    ----------
    slack : (float, float)
        The expected errors of its start and stop, in samples.
    room : (int, int)
        The span that its neighbours in time leave to it.
    collides : bool
        Whether another transmission crosses it. That one's edges would mislead a wide search.
    """
    middle, row = (box.start + box.stop) // 2, waterfall.row_length
    edges = []
    for edge, error, (first, last), rises in (
        (box.start, slack[0], (room[0], middle), True),
        (box.stop, slack[1], (middle, room[1]), False),
    ):
        if not collides:
            edge = _among_rows(waterfall, box, edge, _SLACKS * error, (first, last), contrast, rises)
        reach = (
            2 * row
            if (first == 0 and edge < 2 * row) or (last == len(iq) and edge > last - 3 * row)
            else 1.25 * row
        )
        if collides and edge in (0, len(iq)):
            reach = min(reach, _SLACKS * error)
        first, last = max(int(edge - reach), first), min(int(edge + 1.5 * reach), last)
        if last - first > 2:
            envelope, step = _envelope(iq, first, last, box)
            if (place := _change(envelope, contrast, rises)) is not None:
                edge = first + round(place * step) if place < len(envelope) else last
        edges.append(int(edge))
    near = min(max(_END_CYCLES / box.bandwidth, box.duration / 500), box.duration / 20)
    near = max(near, box.duration / 25 * collides)
    start, stop = edges[0] * (edges[0] > near), len(iq) if edges[1] > len(iq) - near else edges[1]
    return replace(box, start=start, stop=stop) if 0 <= start < stop <= len(iq) else box


def _columns(waterfall: Waterfall, box: Box) -> np.ndarray:
    return bins_of(box.offset + 0.5 - 0.5 / waterfall.size, box.bandwidth, waterfall.size)


def between_silences(references: References, box: Box, fewest: int) -> list[Box]:
    """A strong box of even power, cut where it falls silent between `fewest` or more long packets."""
    if box.duration * box.bandwidth < 2 * _PACKET_CYCLES:
        return [box]
    waterfall = references.waterfall_for(replace(box, stop=box.start + int(4 * _GAP_CYCLES / box.bandwidth)))
    row = waterfall.row_length
    top = max((box.start - waterfall.origin) // row, 0)
    rows, columns = waterfall.power[top : box.stop // row], _columns(waterfall, box)
    power = rows.take(columns, 1, mode="wrap").mean(1)
    level = float(power @ power / (power.sum() + waterfall.least))  # while it is on
    is_on = power > min(level / _DEPTH, max(_DEPTH / 2 * waterfall.level, level / _DEPTH**2.5))
    packets = runs(is_on, max(_GAP_CYCLES / box.bandwidth / row - 2, 0))
    if len(packets) < fewest or np.diff(packets).min() * row * box.bandwidth < _PACKET_CYCLES:
        return [box]
    dips = sum(np.sum((part := power[start:stop]) < part.mean() / 3) for start, stop in packets)
    if dips > 2 * len(packets) + 0.03 * is_on.sum():  # it fades, or it is speech
        return [box]
    wider = _columns(waterfall, replace(box, bandwidth=min(2 * box.bandwidth, 1)))
    beside = rows.take(wider, 1, mode="wrap").sum(1) / len(columns) - power
    gaps = np.concatenate([beside[stop:start] for (_, stop), (start, _) in pairwise(packets)])
    if gaps.mean() - beside[is_on].mean() > level / 2:  # it has only swept out of the box
        return [box]
    edges = waterfall.origin + (top + packets) * row
    return [replace(box, start=start, stop=stop) for start, stop in edges.tolist()]


def _among_rows(
    waterfall: Waterfall,
    box: Box,
    edge: int,
    reach: float,
    room: tuple[int, int],
    contrast: Contrast,
    rises: bool,
) -> int:
    """The likeliest edge within `reach`. The search widens while that lies at the end of its window."""
    row = waterfall.row_length
    columns = _columns(waterfall, box)
    own = waterfall.power[box.start // row : box.stop // row + 1 : max(box.duration // row // 256, 1)]
    loudest = 3 * own.take(columns, 1, mode="wrap").mean(1).max(initial=contrast.density)
    reach = max(reach, box.duration / 50, 2 * row) + row
    while True:
        first, last = max(edge - reach, room[0]), min(edge + reach, room[1])
        top = max(math.ceil((first - waterfall.origin) / row), 0)
        rows = waterfall.power[top : max(int((last - waterfall.origin) / row), top)]
        power = rows.take(columns, 1, mode="wrap").mean(1)
        power[power > loudest] = 0  # another transmission
        place = _change(power, contrast, rises)
        found = edge if place is None else waterfall.origin + (top + place) * row
        if (place is not None and abs(found - edge) < reach / 2) or reach > box.duration / 4:
            return found
        reach *= 3


def _envelope(iq: np.ndarray, first: int, last: int, box: Box) -> tuple[np.ndarray, float]:
    """The power density in the box's band from `first` to `last`, and the samples between its values."""
    width = min(_WIDENING * box.bandwidth, 1)
    if width > 0.7:
        return power_of(iq[first:last]), 1
    margin = min(int(6 / width), last - first)
    lead, cut = min(margin, first), iq[max(first - margin, 0) : last + margin]
    ramp = (
        np.sin(np.linspace(0, np.pi / 2, margin, dtype=np.float32)) ** 2
    )  # or strong neighbours would click
    cut = cut.copy()
    cut[:lead] *= ramp[:lead]
    cut[lead + last - first :] *= ramp[::-1][: len(cut) - lead - (last - first)]
    inside = sub_band(cut, box.offset, width, margin)
    size = fft.next_fast_len(2 * len(inside))
    step = fft.next_fast_len(len(cut) + margin, real=True) / size
    envelope = power_of(fft.ifft(inside, size, norm="forward")) / np.float32(len(inside))
    return envelope[round(lead / step) : round((lead + last - first) / step)], step


def _change(power: np.ndarray, contrast: Contrast, rises: bool) -> int | None:
    """Where `power` rises from the noise or falls to it, by maximum likelihood (Page's CUSUM test).

    Between exponential powers of means N and S, each value adds its excess over N S log(S / N) / (S - N).
    """
    if len(power) < 2:
        return None
    inward = power if rises else power[::-1]
    noise = max(contrast.noise, min(float(inward[: len(power) // 6 + 1].mean()), contrast.density / 3))
    level = min(max(float(inward[len(power) // 2 :].mean()), contrast.density / 10), 3 * contrast.density)
    level = max(level, min(contrast.density, 3 * noise))
    if level < 1.05 * noise:
        return None
    threshold = max(noise * level * math.log(level / noise) / (level - noise), _EDGE_SHARE * level)
    totals = np.cumsum(inward[::-1] - threshold)[::-1]
    if totals.max() <= 0:
        return None
    return int(totals.argmax()) if rises else len(power) - int(totals.argmax())


def density_while_on(iq: np.ndarray, box: Box, contrast: Contrast) -> float:
    """The power density within the pulses around a box's loudest moment, or its mean if noise hides them."""
    half = int(min(_PULSE_CYCLES / box.bandwidth, _PULSE_SAMPLES)) // 2
    first, last = max(contrast.loudest - half, box.start), min(contrast.loudest + half, box.stop)
    if (last - first) * box.bandwidth < 4:
        return contrast.density
    excess = (_envelope(iq, first, last, box)[0] - contrast.noise).clip(0)
    on = excess[excess > max(float(excess @ excess) / (4 * float(excess.sum()) + 1e-30), 6 * contrast.noise)]
    if on.sum() <= excess.sum() / 2:
        return contrast.density
    return max(contrast.noise + float(on.mean()) * min(_WIDENING, 1 / box.bandwidth), contrast.density)
