"""Arrays that are stored flat in a file: frames that are read on demand, and the header of a .npy array."""

import os
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from rfgrn.data.dataset import as_frames
from rfgrn.data.reading import checks
from rfgrn.data.rows import Lazy, row_numbers
from rfgrn.errors import InputError
from rfgrn.files import read_into, stamp

_HEAD_BYTES = 2**14  # NumPy refuses a longer header, but only after setting aside all that it claims


class FileFrames(Lazy):
    """Frames that lie end to end in a file. No handle stays open, so threads and processes can share it.

    Plain reads skip HDF5's cost for each selection, and unlike a memory map they leave no pages charged to
    the process and survive a file that is cut while in use.
    """

    def __init__(self, path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self.shape = (shape[0], *as_frames(np.empty((0, *shape[1:]), dtype)).shape[1:])
        self._path, self._offset, self._stored = path.resolve(), offset, np.dtype((dtype, shape[1:]))
        self._stamp = stamp(self._path.stat())

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        rows = row_numbers(rows, self.shape[0])
        stored = np.empty(len(rows), self._stored)
        raw, size = stored.reshape(-1).view(np.uint8).data, self._stored.itemsize
        with checks.naming(self._path), self._path.open("rb", buffering=0) as file:
            for row, start, stop in runs(rows):
                try:
                    read_into(file, self._offset + row * size, raw[start * size : stop * size])
                except EOFError as error:
                    raise InputError("was cut short while in use; download or write it again") from error
            if stamp(os.fstat(file.fileno())) != self._stamp:
                raise InputError("was changed while in use; run this again")
        return as_frames(stored)


def runs(rows: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """The first row of each run of consecutive rows, and the run's start and stop in `rows`."""
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    return zip(rows[starts].tolist(), starts.tolist(), [*starts[1:].tolist(), len(rows)], strict=False)


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """A .npy array's shape, whether it is in Fortran order, its type, and its header's length in bytes."""
    head = BytesIO(file.read(_HEAD_BYTES))
    major, _ = npy_format.read_magic(head)
    read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    return *read_header(head), head.tell()
