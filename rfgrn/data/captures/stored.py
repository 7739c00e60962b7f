"""Samples that stay on disk until a slice of them is read.

Each read opens the file, fills a buffer and closes it. So no descriptor outlives a read, threads share no
state, and resident memory is that of the slices in use, which a memory map's would not be.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from rfgrn.data.captures.outliers import (
    CONTEXT,
    FRAME,
    RANGE,
    UNKNOWN_LEVEL,
    amplitudes,
    clean_level,
    recurring_level,
    wild_samples,
)
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.errors import InputError
from rfgrn.files import absolute_path, read_into
from rfgrn.radio.dsp import spread

_SAFE_EXPONENT = 20  # within 2 ** this of 1, fourth powers fit float32
_WHOLE = 2**24  # a longer recording is looked at in pieces
_PIECES, _PIECE, _BLOCK = 16, 2**15, 2**17
_GLITCHES = 256  # so many samples in one octave, if they are under 1% of all, do not set the level
_EXPONENTS = np.arange(-1073, 1025)  # of float64, as frexp gives them


class Source:
    """A file that holds samples."""

    def __init__(self, path: Path) -> None:
        self.path = absolute_path(path)


class ByteRuns:
    """Runs of a file's bytes, each an offset and a length, read as if they were joined."""

    def __init__(self, source: Source, runs: Iterable[tuple[int, int]]) -> None:
        self.source = source
        self.runs = list(runs)
        self._starts = list(accumulate((length for _, length in self.runs), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def part(self, start: int, count: int | None = None) -> ByteRuns:
        """Up to `count` bytes of a single run, from `start`."""
        ((offset, size),) = self.runs
        if start < 0 or (count or 0) < 0:
            raise ValueError("a header states an impossible size")
        start = min(start, size)
        return ByteRuns(
            self.source, [(offset + start, size - start if count is None else min(count, size - start))]
        )

    def read(self, start: int, stop: int) -> np.ndarray:
        """The bytes from `start` to `stop`, which must lie within the runs, as uint8."""
        return self.gather([(start, stop)])

    def gather(self, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        """`read` for each start and stop, end to end."""
        raw = np.empty(sum(stop - start for start, stop in spans), np.uint8)
        rest = raw.data
        try:
            with self.source.path.open("rb", buffering=0) as file:
                for position, stop in spans:
                    while position < stop:
                        index = bisect_right(self._starts, position) - 1
                        count = min(stop, self._starts[index + 1]) - position
                        read_into(file, self.runs[index][0] + position - self._starts[index], rest[:count])
                        rest, position = rest[count:], position + count
        except (OSError, EOFError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it ends before its samples do"
            raise InputError(
                f"{self.source.path}: cannot be read ({cause}); check that it is whole and in place"
            ) from error
        return raw


def whole_file(path: Path) -> ByteRuns:
    """All the bytes of a file."""
    return ByteRuns(Source(path), [(0, path.stat().st_size)])


class SampleTable(Protocol):
    """A table of stored values, a row for each sample. An array is one."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> np.ndarray:
        """The rows of a slice whose start and stop lie within the table."""


@dataclass(frozen=True)
class FileRows:
    """Rows of `n_columns` values in a file, of which those in `kept` are read."""

    data: ByteRuns
    sample_format: SampleFormat
    n_columns: int = 2
    kept: tuple[int, int] = (0, 2)

    def __len__(self) -> int:
        return len(self.data) // (self.n_columns * self.sample_format.width)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        size = self.n_columns * self.sample_format.width
        values = self.sample_format.unpack(self.data.read(span.start * size, span.stop * size))
        return values.reshape(-1, self.n_columns)[:, slice(*self.kept)]


@dataclass(frozen=True)
class PlanarRows:
    """I and Q kept apart, as two tables of one column."""

    i: SampleTable
    q: SampleTable

    def __len__(self) -> int:
        return len(self.i)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        return np.column_stack([self.i[span], self.q[span]])


@dataclass(frozen=True, eq=False)
class StoredSamples:
    """`Samples` over rows of I and Q, multiplied by 2 ** `doublings`. Wild floats are read as 0.

    Attributes
    ----------
    level, pulse_level : float
        As `wild_samples` takes them.
    unpacked : object
        What owns the temporary file that the rows lie in, if they need that kept.
    """

    rows: SampleTable
    sample_format: SampleFormat
    doublings: int = 0
    level: float = UNKNOWN_LEVEL
    pulse_level: float = 0.0
    unpacked: object = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        return self.repaired(span)[0]

    def repaired(self, span: slice) -> tuple[np.ndarray, np.ndarray]:
        """The samples of a slice, and the indices of the wild ones. No sample depends on the slice's ends."""
        start, stop, step = span.indices(len(self))
        if step != 1:
            raise ValueError(f"samples are read in slices without a step, not {span}")
        if self.sample_format.dtype.kind != "f" or stop <= start:
            return self.decoded(start, max(start, stop)), np.zeros(0, int)
        first = max(start - start % FRAME - CONTEXT, 0)
        around = self.decoded(first, min(stop + -stop % FRAME + CONTEXT, len(self)))
        samples = around[start - first : stop - first]
        places = wild_samples(around, self.level, self.pulse_level) + first
        places = places[(start <= places) & (places < stop)]
        if len(places):
            samples = samples.copy()  # it may be the caller's own array
            samples[places - start] = 0
        return samples, places - start

    def decoded(self, start: int, stop: int) -> np.ndarray:
        """The samples as they are stored, wild or not."""
        return self.sample_format.to_complex(self.rows[start:stop], self.doublings)


def levelled(recording: Recording) -> Recording:
    """The recording, scaled by a power of two if its level is extreme, with notes on what was changed.

    A power of two changes no digit of a sample, so results are those of the same signal at a usual gain.
    """
    parts = [cast(StoredSamples, segment.samples) for segment in recording.segments]
    if parts[0].sample_format.dtype.kind != "f" and parts[0].sample_format.width <= 2:
        return recording
    total, exponent, notes = sum(map(len, parts)), 0, recording.notes
    level, n_wild, seen = _survey(parts, whole=total <= _WHOLE)
    if 2.0**-_SAFE_EXPONENT < level < RANGE:
        parts = [replace(part, level=level) for part in parts]
    else:  # pieces may have missed every burst, and the peak may be damage
        top = _top_exponent(parts)
        exponent = top if abs(top) >= _SAFE_EXPONENT else 0
        parts = [replace(part, doublings=-exponent, level=2.0 ** (top - exponent)) for part in parts]
        _, n_wild, seen = _survey(parts, whole=total <= _WHOLE)
    if n_wild and (pulses := pulse_level(parts, whole=total <= _WHOLE)):
        parts = [replace(part, level=max(part.level, pulses), pulse_level=pulses) for part in parts]
        _, n_wild, seen = _survey(parts, whole=total <= _WHOLE)
    if n_wild == total:
        raise InputError("holds only NaN or infinity; check the program that wrote it")
    if n_wild:
        among = f"{seen:,} samples" if seen == total else f"the {seen:,} samples looked at"
        notes += (f"{n_wild:,} of {among} are NaN, infinite or wild; all such are read as 0",)
    if exponent:
        notes += (
            f"its values reach about 1e{round(exponent * np.log10(2))}, so they are scaled by 2^{-exponent}",
        )
    segments = tuple(
        replace(segment, samples=part) for segment, part in zip(recording.segments, parts, strict=True)
    )
    return replace(recording, segments=segments, notes=notes, doublings=-exponent)


def pulse_level(parts: Sequence[StoredSamples], *, whole: bool = True) -> float:
    """The amplitude under which spikes recur, and so are pulses, or 0. Unless `whole`, pieces are read."""
    level, peaks = 0.0, list[float]()
    for part, span in _blocks([part for part in parts if part.sample_format.dtype.kind == "f"], whole=whole):
        samples, wild = part.repaired(span)
        if len(wild := np.sort(wild)):
            level = max(level, clean_level(samples, wild))
            firsts = np.flatnonzero(np.diff(wild, prepend=-2 * FRAME) > FRAME)
            sizes = amplitudes(part.decoded(span.start, span.stop)[wild])
            with np.errstate(invalid="ignore"):
                peaks += np.maximum.reduceat(sizes, firsts).tolist()
    return recurring_level(np.array(peaks), level)


def _survey(parts: Sequence[StoredSamples], *, whole: bool) -> tuple[float, int, int]:
    """The `clean_level`, the number of wild samples, and the number looked at."""
    peak, n_wild, seen = 0.0, 0, 0
    for part, span in _blocks(parts, whole=whole):
        samples, wild = part.repaired(span)
        peak = max(peak, clean_level(samples, wild))
        n_wild, seen = n_wild + len(wild), seen + len(samples)
    return peak, n_wild, seen


def _top_exponent(parts: Sequence[StoredSamples]) -> int:
    """That of the highest octave which many samples lie in, or 0. Damaged bytes spread over all octaves."""
    counts = np.zeros(len(_EXPONENTS), int)
    for part, span in _blocks(parts, whole=True):
        with np.errstate(invalid="ignore"):
            larger = reduce(np.maximum, abs(part.sample_format.scaled(part.rows[span])).T)
        exponents = np.frexp(larger[(larger > 0) & (larger < np.inf)])[1]
        counts += np.bincount(exponents - _EXPONENTS[0], minlength=len(counts))
    common = _EXPONENTS[counts > min(_GLITCHES, counts.sum() // 100)]
    return int(common[-1]) if len(common) else 0


def _blocks(parts: Sequence[StoredSamples], *, whole: bool) -> Iterator[tuple[StoredSamples, slice]]:
    chosen = parts if whole or not parts else parts[:: -(-len(parts) // _PIECES)]
    for part in chosen:
        for span in [slice(0, len(part))] if whole else spread(len(part), _PIECES // len(chosen), _PIECE):
            for start in range(span.start, span.stop, _BLOCK):
                yield part, slice(start, min(start + _BLOCK, span.stop))
