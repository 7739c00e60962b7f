"""Samples that stay on disk until a slice of them is read.

Each read opens the file, fills a buffer and closes it. So no descriptor outlives a read, threads share no
state, and resident memory is that of the slices in use, which a memory map's would not be.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.errors import InputError

FRAME = 256  # samples that are judged against the same neighbours
_REACH = 16  # frames on each side that are those neighbours
CONTEXT = (_REACH + 1) * FRAME  # samples on each side that the verdict on a frame depends on

RANGE = 2.0**16  # of a 16-bit converter
UNKNOWN_LEVEL = 2.0**24  # 24-bit codes stored as floats reach this

# A spike is 24 dB above all but `_FEW` samples within reach. In Gaussian noise the largest is about 1 dB
# above those. A wider pulse, or a train of pulses, has more samples than that and is kept.
_SPIKE, _FEW = 16, 4
_SMEAR = 16  # samples; damaged bytes come in runs, and not all of them make huge numbers


# Floats that are damage and not signal. One of them inside a transmission would outweigh all of it.
#
# A sample's amplitude here is the larger of |I| and |Q|. It is wild if it is not finite, if it lies further
# above the recording's level than a converter reaches, or if it is a lone spike.


def wild_samples(samples: np.ndarray, level: float) -> np.ndarray:
    """The indices of the wild ones among complex64 `samples`, whose frames start at the first.

    `level` is the amplitude that the recording's strongest transmission reaches.
    """
    parts, ceiling = samples.view(np.float32), RANGE * max(level, 1.0)
    starts = np.arange(0, len(parts), 2 * FRAME)
    peaks = np.maximum(np.maximum.reduceat(parts, starts), -np.minimum.reduceat(parts, starts))
    beyond = np.zeros(0, int)
    if not (peaks <= ceiling).all():
        amplitudes = _amplitudes(samples)
        is_beyond = ~(amplitudes <= ceiling)
        near = np.convolve(is_beyond, np.ones(2 * _SMEAR + 1, bool))[_SMEAR:-_SMEAR]
        beyond = np.flatnonzero(is_beyond | (near & (amplitudes > _SPIKE * level)))
        amplitudes[beyond] = 0
        samples, peaks = amplitudes.astype(np.complex64), np.maximum.reduceat(amplitudes, starts // 2)
    return np.concatenate([beyond, *(_spikes(samples, frame) for frame in _suspects(peaks))])


def _suspects(peaks: np.ndarray) -> list[int]:
    """The frames whose peak would be a spike if each frame had only its peak. No other can hold one."""
    if not len(peaks) or peaks.max() <= _SPIKE * peaks.min():
        return []
    around = sliding_window_view(np.pad(peaks, _REACH), 2 * _REACH + 1)
    rivals = np.count_nonzero(_SPIKE * around >= peaks[:, None], axis=1)
    return np.flatnonzero(rivals <= _FEW).tolist()


def _spikes(samples: np.ndarray, frame: int) -> np.ndarray:
    """The indices of those in one frame. In exact silence nothing says what is too large."""
    start = frame * FRAME
    around = _amplitudes(samples[max(start - _REACH * FRAME, 0) : start + (_REACH + 1) * FRAME])
    usual = np.partition(around, -_FEW - 1)[-_FEW - 1] if len(around) > _FEW else 0
    return start + np.flatnonzero(
        (_amplitudes(samples[start : start + FRAME]) > _SPIKE * usual) & (usual > 0)
    )


def _amplitudes(samples: np.ndarray) -> np.ndarray:
    return np.maximum(abs(samples.real), abs(samples.imag))


class Source:
    """A file that holds samples."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()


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
                        file.seek(self.runs[index][0] + position - self._starts[index])
                        count = file.readinto(rest[: min(stop, self._starts[index + 1]) - position])
                        if not count:
                            raise OSError(0, "it ends before its samples do")
                        rest, position = rest[count:], position + count
        except OSError as error:
            raise InputError(
                f"{self.source.path}: cannot be read ({error.strerror}); check that it is whole and in place"
            ) from error
        return raw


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
    level : float
        As `wild_samples` takes it.
    unpacked : object
        What owns the temporary file that the rows lie in, if they need that kept.
    """

    rows: SampleTable
    sample_format: SampleFormat
    doublings: int = 0
    level: float = UNKNOWN_LEVEL
    unpacked: object = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        return self.repaired(span)[0]

    def repaired(self, span: slice) -> tuple[np.ndarray, int]:
        """The samples of a slice, and how many of them were wild. No sample depends on the slice's ends."""
        start, stop, step = span.indices(len(self))
        if step != 1:
            raise ValueError(f"samples are read in slices without a step, not {span}")
        if self.sample_format.dtype.kind != "f" or stop <= start:
            return self._decoded(start, max(start, stop)), 0
        first = max(start - start % FRAME - CONTEXT, 0)
        around = self._decoded(first, min(stop + -stop % FRAME + CONTEXT, len(self)))
        samples, places = around[start - first : stop - first], wild_samples(around, self.level) + first
        places = places[(start <= places) & (places < stop)]
        if len(places):
            samples = samples.copy()  # it may be the caller's own array
            samples[places - start] = 0
        return samples, len(places)

    def _decoded(self, start: int, stop: int) -> np.ndarray:
        return self.sample_format.to_complex(self.rows[start:stop], self.doublings)


def whole_file(path: Path) -> ByteRuns:
    return ByteRuns(Source(path), [(0, path.stat().st_size)])
