"""The part of a capture that the user points at: a time, a band, or the boxes of its annotations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from rfgrn.data.captures.quantities import format_hz
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.data.streams.open import Stream, open_stream
from rfgrn.errors import InputError
from rfgrn.radio.box import Box
from rfgrn.radio.dsp import Samples

if TYPE_CHECKING:
    from rfgrn.radio.detection import Findings

Band = tuple[float, float]


class Region(NamedTuple):
    """A box to score, in the samples of its segment."""

    segment: Segment
    box: Box


@dataclass(frozen=True)
class Selection:
    """What to score. The attributes are the arguments of `score_capture`, and the default is everything."""

    start_s: float | None = None
    duration_s: float | None = None
    band_hz: Band | None = None
    as_one: bool = False
    marked: bool = False

    def __post_init__(self) -> None:
        if self.start_s is not None and not (_is_finite(self.start_s) and self.start_s >= 0):
            raise InputError(
                f"the start is {self.start_s!r}; give seconds from the first sample, such as 1.5"
            )
        if self.duration_s is not None and not (_is_finite(self.duration_s) and self.duration_s > 0):
            raise InputError(f"the duration is {self.duration_s!r}; give a positive number of seconds")
        if self.band_hz is not None:
            edges = tuple(self.band_hz) if np.iterable(self.band_hz) else ()
            if len(edges) != 2 or not all(map(_is_finite, edges)) or edges[0] >= edges[1]:
                raise InputError(f"the band is {self.band_hz!r:.60}; give its lower edge, then its upper one")
            object.__setattr__(self, "band_hz", (float(edges[0]), float(edges[1])))
        if self.as_one and self.marked:
            raise InputError("--as-one and --marked each say where the signals are; leave one out")

    @property
    def detects(self) -> bool:
        """Whether signals are sought in its regions. If not, each region is one."""
        return not (self.as_one or self.marked)

    def span(self, recording: Recording) -> range:
        """The samples of the recording that lie in its time."""
        length = max(part.first_sample + len(part.samples) for part in recording.segments)
        if self.start_s is None and self.duration_s is None:
            return range(length)
        rate_hz, start_s = _needed(recording.sample_rate_hz, "--start and --duration need"), self.start_s or 0
        start = round(min(start_s * rate_hz, length))
        if start == length:
            raise InputError(f"ends at {length / rate_hz:.6g} s; give an earlier --start than {start_s:g}")
        stop = round(min((start_s + (self.duration_s or math.inf)) * rate_hz, length))
        return range(start, max(stop, start + 1))

    def regions(self, recording: Recording) -> tuple[list[Region], tuple[str, ...]]:
        """Its boxes in a recording, and notes on how it was understood."""
        span, regions, rate_hz = self.span(recording), list[Region](), recording.sample_rate_hz
        centres = {segment.centre_hz for segment in recording.segments}
        tuner = Tuner(self.band_hz, rate_hz, centres, is_real=recording.is_analytic)
        for segment in recording.segments:
            start = max(span.start - segment.first_sample, 0)
            stop = min(span.stop - segment.first_sample, len(segment.samples))
            if start < stop and (band := tuner.band(segment.centre_hz)):
                regions.append(Region(segment, _box(start, stop, band)))
        if not regions:
            raise InputError("is not tuned to that band at that time; give another --band or --start")
        notes = tuner.notes
        if rate_hz and (self.start_s is not None or self.duration_s is not None):
            times = f"{span.start / rate_hz:.9g} s to {span.stop / rate_hz:.9g} s"
            notes = (f"only {times} is scored", *notes)
        if self.marked:
            if not any(part.annotations or part.unlabelled for part in recording.segments):
                raise InputError(
                    "has no annotations of yours for --marked; draw boxes in IQEngine or inspectrum and "
                    "save them in its SigMF metadata, or use --start, --duration and --band with --as-one"
                )
            regions = [mark for region in regions for mark in _marks(region)]
            if not regions:
                raise InputError("has no annotation in that time and band; widen them, or leave out --marked")
            notes += ("each signal is one of its annotations, and none was sought",)
            marks = (mark for part in recording.segments for mark in (*part.annotations, *part.unlabelled))
            if outside := sum(mark.is_outside for mark in marks):
                notes += (f"{outside:,} annotation(s) lie outside the captured band, and were left out",)
        elif self.as_one:
            notes += ("the part is taken as one signal, and none was sought",)
        return regions, notes


class Tuner:
    """Where a band that was given in hertz lies at each centre frequency.

    Its edges are radio frequencies or offsets, whichever puts more of it within the capture.
    """

    def __init__(
        self, band_hz: Band | None, rate_hz: float | None, centres: set[float | None], *, is_real: bool
    ) -> None:
        limits = (0.0 if is_real else -0.5, 0.5)
        self._band_hz, self._limits, self.notes = band_hz, limits, tuple[str, ...]()
        if band_hz is None:
            return
        self._rate_hz = rate_hz = _needed(rate_hz, "--band needs")
        known = sorted(centre for centre in centres if centre)
        as_radio = max((self._width(centre) for centre in known), default=0)
        if not as_radio and not self._width(0):
            low_hz, high_hz = (limit * rate_hz for limit in limits)
            reach = f"offsets from {_edges(low_hz, high_hz)}"
            if known:
                reach += f", or {_edges(known[0] + low_hz, known[-1] + high_hz)}"
            remedy = "give a --band within that" + ", or give --centre" * (not known)
            raise InputError(f"holds nothing from {_edges(*band_hz)}, only {reach}; {remedy}")
        self._is_radio = as_radio >= self._width(0) * (1 - 1e-9) and (band_hz[0] >= 0 or not self._width(0))
        kind = "frequencies" if self._is_radio else "offsets"
        self.notes = (f"only {kind} from {_edges(*band_hz)} are scored",)

    def band(self, centre_hz: float | None) -> Band | None:
        """In cycles a sample; None if it is out of reach."""
        if self._band_hz is None:
            return self._limits
        return self._from(centre_hz or 0 if self._is_radio else 0)

    def _from(self, origin_hz: float) -> Band | None:
        low, high = ((edge - origin_hz) / self._rate_hz for edge in self._band_hz or ())
        return _shared((low, high), self._limits)

    def _width(self, origin_hz: float) -> float:
        low, high = self._from(origin_hz) or (0, 0)
        return high - low


@dataclass(frozen=True)
class View:
    """`Samples` from `start` to `stop`, as the detector is to see them.

    Attributes
    ----------
    step : {1, 2}
        2 is for an analytic signal, whose empty half would pass for the noise floor. The other half is moved
        to 0 Hz and fills the band.
    """

    samples: Samples
    start: int
    stop: int
    step: int = 1

    def __len__(self) -> int:
        return (self.stop - self.start) // self.step

    def __getitem__(self, span: slice, /) -> np.ndarray:
        first, last, _ = span.indices(len(self))
        read = self.samples[self.start + first * self.step : self.start + max(first, last) * self.step]
        if self.step == 1:
            return read
        halved = read[::2].copy()
        halved[1 - first % 2 :: 2] *= -1
        return halved

    def in_source(self, box: Box) -> Box:
        """A box of the view, in the samples and the band beneath it."""
        step = self.step
        offset, bandwidth = (box.offset + (step - 1) / 2) / step, box.bandwidth / step
        start, stop = self.start + box.start * step, self.start + box.stop * step
        return replace(box, start=start, stop=stop, offset=offset, bandwidth=bandwidth)

    def findings(self, found: Findings, band: Band) -> Findings:
        """What was found in the view, `in_source`, less whatever has its middle outside a band."""
        low, high = band
        boxes = [self.in_source(box) for box in found.boxes]
        aside = [(kind, self.in_source(box)) for kind, box in found.set_aside]
        aside = [(kind, box) for kind, box in aside if kind == "static" or low <= box.offset <= high]
        outside = [box for box in boxes if not low <= box.offset <= high]
        aside += [("beside", box) for box in outside if _shared(edges(box), band)]
        return type(found)([box for box in boxes if low <= box.offset <= high], aside)

    def from_source(self, box: Box) -> Box:
        """The inverse of `in_source`."""
        step = self.step
        offset, bandwidth = box.offset * step - (step - 1) / 2, box.bandwidth * step
        start, stop = (box.start - self.start) // step, (box.stop - self.start) // step
        return replace(box, start=start, stop=stop, offset=offset, bandwidth=bandwidth)


def open_live(source: str | BinaryIO, *, real: bool, **opening: Any) -> Stream:
    """`open_stream`. A real signal is read in pairs, so its stream has half its rate."""
    if real and isinstance(source, str) and source != "-":
        raise InputError(f"{source}: --real takes only files and pipes; pipe the samples to `rfgrn score -`")
    if real and not opening.get("format"):
        raise InputError("a real stream does not give its sample format; pass --format s16, f32 or the like")
    if real and opening.get("rate_hz"):
        opening["rate_hz"] /= 2
    return open_stream(source, **opening)


def edges(box: Box) -> Band:
    """Its lowest and highest frequency."""
    return box.offset - box.bandwidth / 2, box.offset + box.bandwidth / 2


def _marks(region: Region) -> Iterator[Region]:
    """The annotations that reach into a region, cut to it."""
    segment, box = region
    for mark in sorted((*segment.annotations, *segment.unlabelled), key=lambda mark: mark.start):
        start, stop = max(mark.start, box.start), min(mark.stop, box.stop)
        if start < stop and not mark.is_outside and (band := _shared(mark.band or (-0.5, 0.5), edges(box))):
            yield Region(segment, _box(start, stop, band))


def _box(start: int, stop: int, band: Band) -> Box:
    return Box(start, stop, (band[0] + band[1]) / 2, band[1] - band[0])


def _shared(first: Band, second: Band) -> Band | None:
    low, high = max(first[0], second[0]), min(first[1], second[1])
    return (low, high) if low < high else None


def _edges(low_hz: float, high_hz: float) -> str:
    return f"{format_hz(low_hz)} to {format_hz(high_hz)}"


def _needed(rate_hz: float | None, who_needs: str) -> float:
    if not rate_hz:
        raise InputError(f"has no sample rate, which {who_needs}; give --rate")
    return rate_hz


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


EVERYTHING = Selection()
