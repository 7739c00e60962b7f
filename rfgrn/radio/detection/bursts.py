"""When a band is on, to a few samples."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.detection.bands import clamp, odd, runs
from rfgrn.radio.detection.patches import PACKET, Patch, on_threshold
from rfgrn.radio.detection.spectra import at_bins, middle, power_of, sub_band, transform
from rfgrn.radio.samples import Samples

_WIDEST_SPEECH = 0.6  # cycles a sample
_BEAT = 128  # values, at most, in which a chirp is looked for
_WHOLE = 1 << 18  # samples; of a longer patch only the ends are looked at


@dataclass(frozen=True)
class Burst:
    """An unbroken stretch of a patch.

    `uneven` says that its power swells and fades, as a syllable's does, and `pause` is the longest time,
    in samples, for which it is keyed off. A `plain` burst varies no more than noise makes it, and a
    `swept` one is a single chirp. `power` is its mean in the patch's core.
    """

    start: int
    stop: int
    patch: Patch
    uneven: bool = False
    pause: float = 0.0
    plain: bool = False
    swept: bool = False
    power: float = np.nan


def find_bursts(samples: Samples, patch: Patch) -> list[Burst]:
    """The bursts of a patch, in order."""
    if patch.calm:
        return [Burst(patch.start, patch.stop, patch)]
    start, stop = max(patch.start - patch.slack, 0), min(patch.stop + patch.slack, len(samples))
    end = max(4 * patch.slack, _WHOLE // 16)
    if stop - start <= max(_WHOLE, 2 * end):
        return _bursts_between(samples, patch, start, stop)
    if end > _WHOLE:
        return [Burst(patch.start, patch.stop, patch)]
    head, tail = (_bursts_between(samples, patch, at, at + end) for at in (start, stop - end))
    if any(sum(_is_packet(burst) for burst in some) > 2 for some in (head, tail)):
        return scan_bursts(samples, patch)  # too close together for the waterfall
    start, stop = head[0].start if head else patch.start, tail[-1].stop if tail else patch.stop
    return [Burst(start, stop, patch, plain=all(burst.plain for burst in head + tail))]


def scan_bursts(samples: Samples, patch: Patch) -> list[Burst]:
    """The bursts of a patch, from all of its samples. A very long one comes in pieces that touch."""
    start, stop = max(patch.start - patch.slack, 0), min(patch.stop + patch.slack, len(samples))
    piece = max(_WHOLE, int(8 * PACKET / patch.core.width))
    bursts: list[Burst] = []
    while stop - start > 1.5 * piece:
        found = _bursts_between(samples, patch, start, start + piece)
        # The seam goes into a late gap if there is one, since a cut packet would look like a pulse.
        gaps = [(early.stop + late.start) // 2 for early, late in pairwise(found)]
        start = gaps[-1] if gaps and gaps[-1] > start + piece // 2 else start + piece
        bursts += [burst for burst in found if burst.start < start]
    return bursts + _bursts_between(samples, patch, start, stop)


def _is_packet(burst: Burst) -> bool:
    return (burst.stop - burst.start) * burst.patch.core.width >= PACKET and not burst.uneven


def _bursts_between(samples: Samples, patch: Patch, start: int, stop: int) -> list[Burst]:
    fade = int(2 / patch.core.width)
    start, stop = max(start - fade, 0), min(stop + fade, len(samples))
    iq, floor, level, step = _baseband(samples, patch, start, stop, fade)
    power = power_of(iq)
    while True:
        threshold, looks = on_threshold(level)
        width = odd(looks)
        smooth = ndimage.uniform_filter1d(power, width)
        # A burst much shorter than a row of the waterfall is stronger than its patch says.
        lit = power[smooth > threshold]
        seen = float(lit.sum()) / max(len(lit), 1) - 1
        if seen <= 1.3 * level or patch.stop - patch.start > 8 * patch.slack:
            break
        level = seen
    bursts = []
    for first, last in runs(smooth > threshold, 2 * width).tolist():
        if last - first < 2 * width and smooth[first:last].max() < 1.4 * threshold:
            continue
        inner = power[first:last]
        head, tail = (_lead_in(end[: 2 * width], threshold) for end in (inner, inner[::-1]))
        first, last = first + head, max(last - tail, first + head + 1)
        # So near the end of what was read, a fade or a dip of noise is likelier than an edge.
        margin = max(width // 6, 5)
        begins = start if first <= margin else start + round(first * step)
        ends = stop if last >= len(power) - margin else start + round(last * step)
        dips = np.diff(runs(smooth[first:last] < 0.1 * inner.mean()))
        pause = (dips.max() + width) * step if dips.sum() > 0.04 * len(inner) else 0.0
        body = inner[len(inner) // 8 : len(inner) - len(inner) // 8]
        plain = bool(body.var() < 4 * body.mean() + 0.01 * body.mean() ** 2)
        uneven = patch.core.width < _WIDEST_SPEECH and _is_uneven(inner)
        swept = _is_chirp(iq[first:last])
        bursts.append(Burst(begins, ends, patch, uneven, pause, plain, swept, floor * float(inner.mean())))
    return bursts


def _baseband(
    samples: Samples, patch: Patch, start: int, stop: int, fade: int
) -> tuple[np.ndarray, float, float, float]:
    """A patch's core scaled to a floor of 1, that floor, the signal's power, and the samples to a value."""
    core, coarse = patch.core, patch.core.bins(len(patch.noise))
    spectrum, unit = transform(samples, start, stop, fade)
    # Spurs are turned down, but no further than needed: a notch in a strong signal rings.
    weight = 1 / (1 + patch.spurs / (patch.noise + patch.density / 20))
    if weight[coarse].min() < 1:
        bins = core.bins(len(spectrum))
        spectrum[bins] *= at_bins(np.sqrt(weight), bins, len(spectrum))
    floor = float(np.mean((weight * (patch.noise + patch.spurs))[coarse]))
    length = fft.next_fast_len(int(len(spectrum) * core.width) + 2, real=True)
    step = len(spectrum) / length
    iq = sub_band(spectrum, core, length)[: max(round((stop - start) / step), 1)]
    level = patch.density * float(weight[coarse].mean()) / floor
    return iq.astype(complex) * np.sqrt(unit / (floor * core.width)), floor * core.width, level, step


def _lead_in(power: np.ndarray, threshold: float) -> int:
    """How many values at the head of `power` most likely come before the signal."""
    return int(np.argmin(np.append(0, np.cumsum(power[:-1] - max(threshold, power.mean() / 8)))))


def _is_chirp(iq: np.ndarray) -> bool:
    """Whether the frequency moves steadily across the band, so that the two halves beat at one tone."""
    if len(iq) < PACKET:
        return False
    half = len(iq) // 2
    early = np.arange(*middle(0, half, _BEAT))
    beat = power_of(fft.fft(iq[early + half] * iq[early].conj(), fft.next_fast_len(2 * len(early))))
    peak = int(beat.argmax())
    return bool(abs(peak / len(beat) - 0.5) < 0.3 and beat[peak] > 0.25 * beat.sum())


def _is_uneven(power: np.ndarray) -> bool:
    if len(power) < PACKET:
        return False
    length = int(clamp(len(power) // 16, 12, 64))
    parts = power[: len(power) // length * length].reshape(-1, length).mean(1)
    lag = min(3, len(parts) - 2)  # a fade is slower
    change = np.sqrt(np.mean((parts[lag:] - parts[:-lag]) ** 2) / 2)
    return bool(change > max(0.33, 2.1 / length**0.5) * parts.mean())
