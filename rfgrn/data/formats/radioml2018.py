"""RadioML 2018.01A: HDF5 with X (n, length, 2), one-hot Y (n, 24) and Z (n, 1), or a folder of such."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from rfgrn.data.dataset import Dataset, as_frames
from rfgrn.data.formats import checks
from rfgrn.data.rows import Joined, row_numbers
from rfgrn.errors import InputError
from rfgrn.radio.names import CLASSES_2018

MAGIC = b"\x89HDF\r\n\x1a\n"
_LABEL_ROWS = 2**14  # the full set's one-hot labels take 490 MB, so they are read in pieces
_NOTE = "The file holds no class names; they follow RadioML 2018.01A's row order, not its classes.txt."


def recognises(path: Path, head: bytes) -> bool:
    return bool(_parts(path)) if path.is_dir() else head.startswith(MAGIC)


def read(path: Path) -> Dataset:
    parts = []
    if path.is_dir():
        for part in _parts(path):
            with checks.naming(part.name):
                parts.append(_read_part(part))
    else:
        parts.append(_read_part(path))
    frames, labels, snrs_db = zip(*parts, strict=True)
    if len({part.shape[2] for part in frames}) > 1:
        raise InputError("has parts whose frames differ in length; keep one data set in a folder")
    y, classes = checks.named_classes(np.concatenate(labels), CLASSES_2018)
    x = frames[0] if len(frames) == 1 else Joined(frames)
    return Dataset(x, y, classes, np.concatenate(snrs_db), description="RadioML 2018 layout", notes=(_NOTE,))


def stored_array(file: h5py.File, key: str) -> h5py.Dataset:
    """The numeric array `key` of an HDF5 file, provided that it lies in that file and no other."""
    link = file.get(key, getlink=True)
    if link is None:
        found = ", ".join(list(file)[:6]) or "nothing"
        raise InputError(f"is an HDF5 file without the array {key!r} (it holds {found}); save it as .npz")
    array = file[key] if isinstance(link, h5py.HardLink) else None
    if not isinstance(array, h5py.Dataset) or array.is_virtual or array.external:
        raise InputError(f"has {key!r} as a link or a group; store the array in the file itself")
    if array.dtype.kind not in "fiub":
        raise InputError(f"has {key!r} of type {array.dtype}; store plain numbers")
    return array


class FileFrames:
    """The frames of one file, read on demand. No handle stays open, so threads and processes can share it."""

    def __init__(self, path: Path, x: h5py.Dataset) -> None:
        self.shape = (len(x), 2, x.shape[1] * x.shape[2] // 2)
        self._path = path.resolve()
        self._stored = np.dtype((x.dtype, x.shape[1:]))
        self._offset = x.id.get_offset()  # None unless the rows lie end to end, uncompressed

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        rows = row_numbers(rows, self.shape[0])
        stored = np.empty(len(rows), self._stored)
        with checks.naming(self._path):
            if self._offset is None:
                self._read_chunked(rows, stored)
            else:
                self._read_contiguous(rows, stored)
        return as_frames(stored)

    def _read_contiguous(self, rows: np.ndarray, out: np.ndarray) -> None:
        # Plain reads skip HDF5's cost for each selection, and unlike a memory map they leave no pages
        # charged to the process and survive a file that is cut while in use.
        with self._path.open("rb") as file:
            for row, target in _runs(rows, out):
                file.seek(self._offset + row * self._stored.itemsize)
                if file.readinto(target.data) < target.nbytes:
                    raise InputError("was cut short while in use; download or write it again")

    def _read_chunked(self, rows: np.ndarray, out: np.ndarray) -> None:
        order = np.argsort(rows)  # in the file's order, each chunk is decompressed once
        with h5py.File(self._path, "r", rdcc_nbytes=2**28) as file:
            x = file["X"]
            for row, places in _runs(rows[order], order):
                out[places] = x[row : row + len(places)]


def _runs(rows: np.ndarray, out: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The first row of each run of consecutive rows, and the part of `out` that goes with the run."""
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
        yield int(rows[start]), out[start:stop]


def _parts(folder: Path) -> list[Path]:
    """The folder's HDF5 files, part2 before part10. A damaged .h5 counts, so that it is refused."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    parts = [path for path in files if path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path)]
    return sorted(parts, key=lambda path: (len(path.name), path.name))


def _read_part(path: Path) -> tuple[FileFrames, np.ndarray, np.ndarray]:
    with h5py.File(path, "r") as file:
        x, one_hot, snr_db = (stored_array(file, key) for key in "XYZ")
        if x.ndim != 3 or 2 not in x.shape[1:] or one_hot.shape != (len(x), 24) or snr_db.size != len(x):
            raise InputError(
                f"has X {x.shape}, Y {one_hot.shape} and Z {snr_db.shape}, not RadioML 2018's "
                "(n, length, 2), (n, 24) and (n, 1); save other data as .npz with its class names"
            )
        checks.check_size(len(x), x.shape[1] * x.shape[2] // 2)
        labels = np.empty(len(x), np.int64)
        for start in range(0, len(x), _LABEL_ROWS):
            labels[start : start + _LABEL_ROWS] = checks.from_one_hot(one_hot[start : start + _LABEL_ROWS])
        return FileFrames(path, x), labels, checks.snr_labels(snr_db[:], len(x))
