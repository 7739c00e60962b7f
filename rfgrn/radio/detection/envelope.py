"""What the envelope of a box's band tells: when it starts and stops, and its power while it is on."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import fft

from rfgrn.radio.box import Box
from rfgrn.radio.detection.cfar import Contrast, References
from rfgrn.radio.detection.spectra import bins_of, power_of, sub_band
from rfgrn.radio.detection.waterfall import Waterfall
from rfgrn.radio.dsp import runs

_SLACKS = 4  # times the expected error, within which an edge is sought
_END_CYCLES = 6  # of its bandwidth: a signal that starts or stops so near an end of the samples runs past it
_DEPTH = 12.0  # a silence lies so many times under the packets around it
_GAP_CYCLES, _PACKET_CYCLES = 40, 300  # the least silence, and the least packet, at which a box is cut
_EDGE_SHARE = 0.1  # of the power while on: a strong signal's ringing lies under it
_WIDENING = 1.3  # of the band, so that a keyed edge stays sharp
_PULSE_CYCLES, _PULSE_SAMPLES = 1024, 1 << 16  # of the envelope, at most, from which pulses are measured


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
