"""When a band is on, to a few samples, and which of its bursts make one transmission."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.detection.bands import Band, odd, runs, wrap
from rfgrn.radio.detection.measurement import Signal
from rfgrn.radio.detection.patches import PACKET, Patch, on_threshold
from rfgrn.radio.detection.spectra import power_of, sub_band, transform
from rfgrn.radio.samples import Samples

_WHOLE = 1 << 18  # samples; of a longer patch only the ends are looked at
_SPEECH_PAUSE = 4000.0  # in 1 / bandwidth: over a second at 3 kHz
_CLICK = 48  # samples; anything shorter and alone is an impulse


@dataclass(frozen=True)
class Burst:
    """An unbroken stretch of a patch. `uneven` says that its power swells and fades, as a syllable's does."""

    start: int
    stop: int
    patch: Patch
    uneven: bool = False


def find_bursts(samples: Samples, patch: Patch) -> list[Burst]:
    """The bursts of a patch, in order."""
    start, stop = max(patch.start - patch.slack, 0), min(patch.stop + patch.slack, len(samples))
    end = max(4 * patch.slack, _WHOLE // 16)
    if stop - start <= max(_WHOLE, 2 * end):
        return _bursts_between(samples, patch, start, stop)
    if end > _WHOLE:
        return [Burst(patch.start, patch.stop, patch)]
    head, tail = (_bursts_between(samples, patch, at, at + end) for at in (start, stop - end))
    return [Burst(head[0].start if head else patch.start, tail[-1].stop if tail else patch.stop, patch)]


def _bursts_between(samples: Samples, patch: Patch, start: int, stop: int) -> list[Burst]:
    core = patch.core
    spectrum, unit = transform(samples, start, stop, pad=int(8 / core.width))
    length = fft.next_fast_len(int(len(spectrum) * core.width) + 2, real=True)
    step = len(spectrum) / length
    power = power_of(sub_band(spectrum, core, length))[: max(round((stop - start) / step), 1)]
    power = power.astype(float) * (unit / (patch.floor * core.width))
    threshold, looks = on_threshold(patch.level)
    width = odd(looks)
    smooth = ndimage.uniform_filter1d(power, width)
    spans = runs(smooth > threshold, 2 * width)
    bursts = []
    for first, last in spans.tolist():
        if smooth[first:last].max() < 1.4 * threshold and last - first < 2 * width:
            continue
        inner = power[first:last]
        # The likeliest edges: where the running sum of power over half way to the on level turns.
        near = min(2 * width, len(inner))
        head, tail = (_edge(end[:near], threshold) for end in (inner, inner[::-1]))
        head, tail = head * (first > 0), tail * (last < len(power))
        bursts.append(
            Burst(
                start + round((first + head) * step),
                stop if last == len(power) else start + round(max(last - tail, first + head + 1) * step),
                patch,
                _is_uneven(inner),
            )
        )
    return bursts


def _edge(power: np.ndarray, threshold: float) -> int:
    """How many values at the head of `power` most likely come before the signal."""
    return int(np.argmin(np.append(0, np.cumsum(power[:-1] - max(threshold, power.mean() / 10)))))


def _is_uneven(power: np.ndarray) -> bool:
    if len(power) < 128:
        return False
    count = min(len(power) // 32, 16)
    parts = power[: len(power) // count * count].reshape(count, -1).mean(1)
    return bool(parts.std() > 0.6 * parts.mean())


def sort_into_channels(bursts: list[Burst]) -> list[list[Burst]]:
    """Bursts that share a band, each list in order of time."""
    channels: list[list[Burst]] = []
    centres, widths = np.empty((2, len(bursts)))
    patch, index = None, 0
    for burst in bursts:
        if burst.patch is not patch:
            patch, known = burst.patch, len(channels)
            core = patch.core
            apart = np.abs((centres[:known] - core.centre + 0.5) % 1 - 0.5)
            mismatch = (2 * apart + np.abs(widths[:known] - core.width)) / (widths[:known] + core.width)
            index = int(np.argmin(np.append(mismatch, 0.6)))
            if index == known:
                channels.append([])
                centres[index], widths[index] = wrap(core.centre), core.width
        channels[index].append(burst)
    return [sorted(channel, key=lambda burst: burst.start) for channel in channels]


def join_bursts(channel: list[Burst]) -> list[Signal]:
    """The transmissions of one channel, not yet measured.

    A packet stands alone. Pulses join across gaps like those of their code, and syllables across pauses.
    """
    starts, stops = np.array([(burst.start, burst.stop) for burst in channel]).T
    widths = np.array([burst.patch.core.width for burst in channel])
    durations, gaps = stops - starts, starts[1:] - np.maximum.accumulate(stops)[:-1]
    pulse = durations * widths < PACKET
    uneven = np.array([burst.uneven for burst in channel])
    reach = 16 / widths
    if pulse.any():
        reach[pulse] = np.maximum(reach[pulse], 10 * np.quantile(durations[pulse], 0.75))
    bridged = gaps <= np.maximum(reach[:-1], reach[1:])
    between_pulses = pulse[:-1] & pulse[1:]
    bridged |= between_pulses & (gaps <= 2.5 * _longest_common(gaps[between_pulses]))
    if durations[uneven].sum() > 0.4 * durations.sum():
        bridged |= gaps <= np.minimum(_SPEECH_PAUSE / widths[1:], 4 * durations[uneven].max())
    signals = []
    for members in np.split(np.arange(len(channel)), np.flatnonzero(~bridged) + 1):
        start, stop = int(starts[members[0]]), int(stops[members].max())
        if stop - start >= _CLICK:
            duty = min(float(durations[members].sum()) / (stop - start), 1)
            signals.append(replace(_cover([channel[i] for i in members], start, stop), duty=duty))
    return signals


def _longest_common(gaps: np.ndarray) -> float:
    """The longest gap that recurs often, as those of a code or a radar do and those of static do not."""
    gaps = np.sort(gaps)
    alike = np.searchsorted(gaps, 1.08 * gaps, side="right") - np.searchsorted(gaps, 0.92 * gaps)
    return float(gaps[alike >= max(3, 0.2 * len(gaps))].max(initial=0))


def _cover(bursts: list[Burst], start: int, stop: int) -> Signal:
    main = max(bursts, key=lambda burst: (burst.stop - burst.start) * burst.patch.level).patch
    band: Band = main.band
    for other in {burst.patch.band for burst in bursts}:
        band = band.union(other)
    return Signal(start, stop, search=band, band=main.core, noise=main.noise)
