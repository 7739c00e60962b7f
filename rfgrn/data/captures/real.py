"""Audio and real IF, read as their analytic signal: the same spectrum above 0 Hz, and none below."""

from dataclasses import dataclass, replace
from functools import cache
from typing import cast

import numpy as np

from rfgrn.data.captures import plausibility
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.data.captures.stored import SampleTable, StoredSamples
from rfgrn.errors import InputError
from rfgrn.radio.dsp import Samples

# By Kaiser's formulas these give 80 dB against the mirror image, and edges that are `_EDGE` of the rate wide.
_TAPS, _BETA, _EDGE = 2049, 7.86, 0.0025
_SAME = 1e-3  # the share of a channel's power that may be its own, if it is to count as a copy or as silent


@dataclass(frozen=True, eq=False)
class AnalyticSamples:
    """`Samples` over real ones, through a filter that passes only positive frequencies.

    A sine becomes a phasor of the same amplitude. No sample depends on the ends of the slice that is read.
    """

    stored: Samples

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        from scipy.signal import oaconvolve

        start, stop, _ = span.indices(len(self))
        if stop <= start:
            return np.zeros(0, np.complex64)
        first, last = start - _TAPS // 2, stop + _TAPS // 2
        real = self.stored[max(first, 0) : last].real
        padded = np.pad(real, (max(-first, 0), max(last - len(self), 0)))
        return oaconvolve(padded, _one_sided_taps(), "valid")


@cache
def _one_sided_taps() -> np.ndarray:
    """A low-pass filter, moved up by a quarter of the rate. It stops 0 Hz, and so a DC offset."""
    time, width = np.arange(_TAPS) - _TAPS // 2, 0.5 - _EDGE
    low_pass = width * np.sinc(width * time) * np.kaiser(_TAPS, _BETA)
    return (2 * low_pass * 1j ** (time % 4)).astype(np.complex64)


@dataclass(frozen=True)
class InTurn:
    """Rows of one value, from rows that were taken for I and Q."""

    pairs: SampleTable

    def __len__(self) -> int:
        return 2 * len(self.pairs)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        values = self.pairs[span.start // 2 : (span.stop + 1) // 2].reshape(-1, 1)
        return values[span.start % 2 :][: span.stop - span.start]


@dataclass(frozen=True)
class _Column:
    """The left or the right of two channels."""

    pairs: SampleTable
    place: int

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        return self.pairs[span][:, self.place : self.place + 1]


def analytic(recording: Recording) -> Recording:
    """The recording as analytic signals, at its own rate. It is refused if it plainly holds I and Q."""
    if not plausibility.is_stored_real(recording):
        recording = _from_pairs(recording)
    segments = tuple(replace(part, samples=AnalyticSamples(part.samples)) for part in recording.segments)
    note = "it is read as a real signal, so offsets count from its 0 Hz"
    return replace(recording, segments=segments, notes=(*recording.notes, note), is_analytic=True)


def _from_pairs(recording: Recording) -> Recording:
    """The real signals in pairs of values: one that takes turns, or one or two channels of sound."""
    pieces = plausibility.pieces_of(recording)
    likeness = plausibility.likeness_of(pieces)
    if likeness == plausibility.MONO and not recording.is_sound:
        segments = [
            _over(part, InTurn(_rows(part)), first_sample=2 * part.first_sample)
            for part in recording.segments
        ]
        return replace(recording, segments=tuple(segments))
    if not likeness and not recording.is_sound and pieces.imag.any():
        raise InputError("holds I and Q, not a real signal; leave out --real")
    covariance = np.cov(pieces.real.ravel(), pieces.imag.ravel(), bias=True)
    weaker, stronger = np.linalg.eigvalsh(covariance)
    if recording.is_sound and weaker > _SAME * stronger:
        places, note = [0, 1], "its channels differ, so both are read; if they are I and Q, leave out --real"
    else:
        places = [int(covariance[1, 1] > covariance[0, 0])]
        note = f"only its {('first', 'second')[places[0]]} component is read; the other is silent or a copy"
    segments = [
        _over(part, _Column(_rows(part), place), channel=part.channel + number)
        for part in recording.segments
        for number, place in enumerate(places)
    ]
    return replace(recording, segments=tuple(segments), notes=(*recording.notes, note))


def _rows(segment: Segment) -> SampleTable:
    return cast(StoredSamples, segment.samples).rows


def _over(segment: Segment, rows: SampleTable, **changes: int) -> Segment:
    stored = cast(StoredSamples, segment.samples)
    samples = replace(stored, rows=rows, sample_format=stored.sample_format.real)
    return replace(segment, samples=samples, **changes)  # type: ignore[arg-type]
