"""The band that fills a short capture: a transmission, or the receiver's passband?

Such a band leaves the networks and the CFAR test little floor to hold it against. But a passband is
symmetric around 0 Hz, lasts throughout and is Gaussian, so a band that fails in any of these was sent.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from rfgrn.radio.box import Box
from rfgrn.radio.detection.cfar import Level, cyclic_prefix, structure_of
from rfgrn.radio.detection.spectra import equal_count, frame_powers, opening, power_of, sub_band

N_TESTS = 4  # those that have a threshold of chance
_LENGTHS = 256, 1 << 18  # samples; a longer capture gives the networks evidence enough
_SIZES, _FRAMES = (64, 128), 256  # the larger FFT is used once it gives so many frames
_BRIEF = 32  # samples in the frames that show when a band is on
_LINE_BINS = 7  # the window's main lobe
_EDGE_BINS = 2  # over which it blurs an edge
_STANDS = 4.0  # times the rest, at least
_LEVEL = 2.0  # two levels that differ by less count as one
_ON = 6.0  # times the rest, which noise seldom reaches in one frame
_DEEPEST = 200.0  # times under its mean, to which fading or the gain takes a band that is on
_MOST = 2 / 3  # of the energy
_NARROWEST_PASSBAND = 0.36  # a clip's is half of its rate
_FEWEST_OFF = 3  # frames of like power; a filter that is settling gives fewer
_MIRRORED = 5.0  # times the level at the opposite frequency, which a passband's slope stays under
_UNMATCHED = 0.1  # of the energy: that of a passband which is off centre by a twentieth of its width
_LEFT_OUT = 0.2  # of the energy; skirts hold less
_UNBROKEN = 0.95  # of `Dominant.duty`
_TESTED = 1 << 14  # samples
_AMPLITUDE_VARIANCE = 1 - 5 * np.pi / 16  # of `Structure.amplitude` in noise, times its looks
_EVEN = 0.015  # of `Structure.amplitude`: half of what QAM has
_ONE_AXIS = 0.4  # |E x²| / E|x|², which is 1 for BPSK or AM; a receiver's IQ imbalance gives far less
_SILENCE = 1e-30


class Dominant(NamedTuple):
    """A transmission that holds most of a capture's energy.

    Attributes
    ----------
    beside, noise : float
        The power density around it, which may be its own splatter, and the lower of that and its band's
        while it is off.
    duty : float
        The share of its box's time in which it is on.
    is_lopsided, switches : bool
        Whether it lies off centre, and whether all of its band starts or stops at once. If neither holds,
        only its samples tell it from a passband, and those could be a narrower signal's.
    """

    box: Box
    beside: float
    noise: float
    duty: float
    is_lopsided: bool
    switches: bool

    def outdoes(self, parts: np.ndarray, unexplained: float) -> bool:
        """Whether it is more than the boxes found within it, which leave this share of its energy out."""
        if not (self.is_lopsided or self.switches):
            return unexplained > 1 - _LEFT_OUT
        # After a step of the gain, much of its time may hold little of its energy.
        unseen = (1 - np.diff(parts[:, :2]).sum() / self.box.duration) * (
            self.switches and self.duty > _UNBROKEN
        )
        return bool(max(unexplained, unseen) > _LEFT_OUT)

    def in_step(self, boxes: np.ndarray) -> np.ndarray:
        """Which rows of `as_array` start and stop with it."""
        return abs(boxes[:, :2] - (self.box.start, self.box.stop)).max(1) < self.box.duration / 10


class _Timing(NamedTuple):
    """When a band is on, and if it sinks to the rest outside that span, its level there and the surprise."""

    start: int
    stop: int
    duty: float
    off: float = np.inf
    surprise: float = 0


def dominant(iq: np.ndarray, needed: float) -> Dominant | None:
    """The band that stands over all the rest for most of `iq`, unless it could be the passband.

    `needed` is the -log of the chance with which noise may pass each test.
    """
    if not _LENGTHS[0] <= len(iq) <= _LENGTHS[1]:
        return None
    size = _SIZES[len(iq) >= _FRAMES * _SIZES[1] // 2]
    power = fft.fftshift(frame_powers(iq - iq.mean(), 1, size, 1), 1).astype(float) + _SILENCE
    mean, frames = power.mean(0), equal_count(power.sum(1))
    spectrum = opening(mean, _LINE_BINS)
    opposite = -np.arange(size) % size
    unmatched = spectrum - max(_MIRRORED, special.fdtri(2 * frames, 2 * frames, 0.999)) * spectrum[opposite]
    for band, rest in _bands(spectrum):
        width, flatness = len(band) / size, equal_count(mean[band]) / len(band)
        on = _timing(iq, band / size, rest / size, width * flatness)
        if on.stop - on.start < len(iq) / 2 or mean[band].sum() < mean.sum() / 2:
            continue
        box = Box(on.start, on.stop, float(band.mean()) / size - 0.5, width)
        # Only its edges count, since a signal within a passband has no match either.
        overhang = np.setdiff1d(band, opposite[band])
        is_lopsided = unmatched[overhang].clip(0).sum() > _UNMATCHED * spectrum[band].sum()
        beside, switches = float(np.median(mean[rest])), on.surprise > needed
        if is_lopsided or switches or _modulation(iq, box, spectrum[band]) > needed:
            return Dominant(box, beside, min(beside, on.off), on.duty, bool(is_lopsided), switches)
    return None


def _bands(spectrum: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The bins that may be a signal's, each with those around them, the likeliest first.

    The highest band may be a passband with the signal in it, like the filter around a clip. The signal
    then leaves a wide, flat floor in it, which its own skirts would not.
    """
    bands: list[tuple[np.ndarray, np.ndarray]] = []
    bins = np.arange(len(spectrum))
    while len(bins) > _NARROWEST_PASSBAND * len(spectrum) and (found := _highest(spectrum, bins)):
        usual, high = np.quantile(spectrum[found[1]], [0.5, 0.85])
        is_floor = high < _LEVEL * usual and len(found[1]) > len(found[0]) / 2
        bands.insert(0 if is_floor else len(bands), found)
        bins = found[0][_EDGE_BINS:-_EDGE_BINS]
    return bands


def _highest(spectrum: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Of these bins, the run that holds most of the energy and stands over the rest, and that rest.

    Of all ways to give a run one level and the rest another, it is the likeliest by Whittle's rule. It must
    fall on both sides, as a sloping floor does not.
    """
    part = spectrum[bins]
    below, above = np.append(0, part.cumsum()), np.append(part[::-1].cumsum()[::-1], 0)
    lows, highs = np.triu_indices(len(part) + 1, 1)
    count, energy = highs - lows, below[highs] - below[lows]
    others = len(part) - count
    inside, outside = energy / count, (below[lows] + above[highs]) / others.clip(1) + _SILENCE
    is_possible = (others >= len(part) // 5) & (energy > _MOST * below[-1])
    is_possible &= inside > _STANDS * outside
    best = np.where(
        is_possible, count * np.log(inside + _SILENCE) + others * np.log(outside), np.inf
    ).argmin()
    sides = bins[: lows[best]], bins[highs[best] :]
    if is_possible[best] and all(
        len(side) and inside[best] > _LEVEL * spectrum[side].mean() for side in sides
    ):
        return bins[lows[best] : highs[best]], np.concatenate(sides)
    return None


def _timing(iq: np.ndarray, band: np.ndarray, rest: np.ndarray, rate: float) -> _Timing:
    """The span in which a band stands over the rest.

    Their ratio is the same at any gain. Both are frequencies from 0 to 1 across the capture, and the band
    holds `rate` independent values in a sample.
    """
    # The mean may be the spike, or else the signal's own, which is absent while that is off.
    power = (
        np.stack([frame_powers(iq - mean, 1, _BRIEF, 1) for mean in (iq.mean(), 0)]).astype(float) + _SILENCE
    )
    own, others = (np.unique(np.rint((each - 0.5) * _BRIEF).astype(int)) for each in (band, rest))
    inside, outside = power[..., own].mean(2).min(0), power[0][:, others]
    ratios, hop = np.log(inside / np.median(outside, 1)), _BRIEF // 2
    ratios -= np.log(np.clip(np.exp(np.average(ratios, weights=inside)) / _LEVEL, _LEVEL, _ON))
    ratios[inside < inside.mean() / _DEEPEST] = -1
    totals = np.append(0, ratios.cumsum())
    last = int((totals - np.minimum.accumulate(totals)).argmax())
    first = int(totals[: last + 1].argmin())
    start, stop = (first + 1) * hop if first else 0, last * hop if last < len(inside) else len(iq)
    timing = _Timing(start, stop, np.count_nonzero(ratios[first:last] > 0) / max(last - first, 1))
    is_off = inside > 2 * _SILENCE  # digital silence tells nothing
    is_off[max(first - 1, 0) : last + 1] = False
    if first == last or not is_off.any() or equal_count(inside[is_off]) < _FEWEST_OFF:
        return timing
    if inside[is_off].mean() > _LEVEL * np.median(outside[is_off].mean(0)):
        return timing
    on, off = (
        Level(float(rows.mean()), equal_count(rows) * hop * rate)
        for rows in (inside[first:last] / _LEVEL, inside[is_off])
    )
    return timing._replace(off=off.power, surprise=on.surprise_over(off))


def _modulation(iq: np.ndarray, box: Box, spectrum: np.ndarray) -> float:
    """The surprise in an even envelope, one axis of modulation or a cyclic prefix, in a box of this spectrum.

    Unlike the peaks of `Structure`, none of these comes from steps of the gain or from a shaped floor.
    """
    count, flatness = min(box.duration, _TESTED), equal_count(spectrum) / len(spectrum)
    part = iq[(box.start + box.stop - count) // 2 :][:count]
    part = part - part.mean()
    structure = structure_of(part, box.offset, box.bandwidth)
    sigmas = structure.amplitude * np.sqrt(flatness * structure.looks / _AMPLITUDE_VARIANCE)
    even = -special.log_ndtr(-sigmas) if structure.amplitude > _EVEN else 0

    bins = sub_band(part, box.offset, box.bandwidth)
    bins /= np.maximum(abs(bins), np.median(abs(bins)) + _SILENCE)  # or a spur's square would be the line
    squares = np.sign(fft.ifft(bins, 2 * len(bins))) ** 2
    coherence = power_of(fft.fft(squares, 2 * len(squares))).max() / len(squares) ** 2
    one_axis = coherence * len(bins) - np.log(len(squares)) if coherence > _ONE_AXIS**2 else 0
    if abs(np.mean(part**2)) > 0.9999 * power_of(part).mean():  # real samples, whose noise has one axis too
        one_axis = 0
    return max(even, one_axis, cyclic_prefix(part) / 2 if count >= 1024 else 0)
