"""Frames that lie end to end in a file, read on demand."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rfgrn.data.dataset import as_frames
from rfgrn.data.formats import checks
from rfgrn.data.rows import Lazy, row_numbers
from rfgrn.errors import InputError


class FileFrames(Lazy):
    """No handle stays open, so threads and processes can share it.

    Plain reads skip HDF5's cost for each selection, and unlike a memory map they leave no pages charged to
    the process and survive a file that is cut while in use.
    """

    def __init__(self, path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self.shape = (shape[0], *as_frames(np.empty((0, *shape[1:]), dtype)).shape[1:])
        self._path, self._offset, self._stored = path.resolve(), offset, np.dtype((dtype, shape[1:]))
        self._version = _version(self._path.stat())

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        rows = row_numbers(rows, self.shape[0])
        stored = np.empty(len(rows), self._stored)
        with checks.naming(self._path), self._path.open("rb") as file:
            for row, target in runs(rows, stored):
                file.seek(self._offset + row * self._stored.itemsize)
                if file.readinto(target.data) < target.nbytes:
                    raise InputError("was cut short while in use; download or write it again")
            if _version(os.fstat(file.fileno())) != self._version:
                raise InputError("was changed while in use; run this again")
        return as_frames(stored)


def runs(rows: np.ndarray, out: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The first row of each run of consecutive rows, and the part of `out` that goes with the run."""
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
        yield int(rows[start]), out[start:stop]


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
