"""RadioML 2018.01A: HDF5 with X (n, length, 2), one-hot Y (n, 24) and Z (n, 1), or a folder of such."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from rfgrn.data.dataset import Dataset, as_frames, stated_symbol_length
from rfgrn.data.kinds import FRAMES
from rfgrn.data.reading import checks, hdf5
from rfgrn.data.reading.on_disk import FileFrames, runs
from rfgrn.data.rows import ConcatenatedRows, Lazy, Rows, chunks, is_large, row_numbers
from rfgrn.errors import InputError
from rfgrn.radio.names import CLASSES_2018

if TYPE_CHECKING:
    import h5py

LAYOUT = "RadioML 2018 layout"
MAGIC = b"\x89HDF\r\n\x1a\n"
SUFFIXES = (".h5", ".hdf5")
_SYMBOL = "samples_per_symbol"  # an attribute, which the original lacks
_LABEL_ROWS = 2**14  # the full set's one-hot labels take 490 MB, so they are read in pieces
_NOTE = "The file holds no class names; they follow RadioML 2018.01A's row order, not its classes.txt."
_SLOW_NOTE = (
    "The frames are compressed or cut across chunks, so shuffled batches are slow to read; "
    "`h5repack -f NONE -l CONTI IN OUT` stores them as the original does."
)
_CACHE_BYTES = 2**28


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
    frames, labels, snrs_db, stated = zip(*parts, strict=True)
    if len({part.shape[2] for part in frames}) > 1:
        raise InputError("has parts whose frames differ in length; keep one data set in a folder")
    y, classes = checks.named_classes(np.concatenate(labels), CLASSES_2018)
    x = frames[0] if len(frames) == 1 else ConcatenatedRows(frames)
    slow = is_large(x.shape) and any(getattr(part, "whole_chunks", False) for part in frames)
    notes = (_NOTE, _SLOW_NOTE) if slow else (_NOTE,)
    return Dataset(
        x, y, classes, np.concatenate(snrs_db), description=LAYOUT, notes=notes,
        samples_per_symbol=stated_symbol_length(np.hstack(stated)),
    )  # fmt: skip


def write(dataset: Dataset, file: BinaryIO) -> None:
    """Write frames of RadioML 2018's classes, with their SNRs. The layout has no place for anything else."""
    unknown = [name for name in dataset.classes if name not in CLASSES_2018]
    if unknown or dataset.snr_db is None or dataset.kind is not FRAMES:
        lacking = f"the class {unknown[0]}" if unknown else "anything but frames with SNR labels"
        raise InputError(f"RadioML 2018's HDF5 layout has no place for {lacking}; write an .npz file")
    n, columns = len(dataset), np.array([CLASSES_2018.index(name) for name in dataset.classes])
    with hdf5.opened(file, "w") as out:
        x = out.create_dataset("X", (n, dataset.x.shape[2], 2), "<f4")
        one_hot, start = out.create_dataset("Y", (n, len(CLASSES_2018)), "<i8"), 0
        for chunk in chunks(dataset.x):
            rows = slice(start, start := start + len(chunk))
            x[rows] = np.stack([chunk[:, 0], chunk[:, 1]], axis=2)
            one_hot[rows] = np.eye(len(CLASSES_2018), dtype=int)[columns[dataset.y[rows]]]
        whole = np.array_equal(dataset.snr_db, dataset.snr_db.round())
        out["Z"] = dataset.snr_db[:, None].astype("<i8" if whole else "<f8")
        if dataset.samples_per_symbol:
            out.attrs[_SYMBOL] = dataset.samples_per_symbol


class _ChunkedFrames(Lazy):
    """Frames that HDF5 keeps in chunks, read on demand. No handle stays open."""

    def __init__(self, path: Path, x: h5py.Dataset) -> None:
        self.shape = (len(x), 2, x.shape[1] * x.shape[2] // 2)
        self._path, self._stored = path.resolve(), np.dtype((x.dtype, x.shape[1:]))
        # Without a cache, HDF5 reads only the wanted rows of a plain chunk.
        self.whole_chunks = (
            bool(x.id.get_create_plist().get_nfilters()) or (x.chunks or x.shape)[1:] != x.shape[1:]
        )

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        rows = row_numbers(rows, self.shape[0])
        stored = np.empty(len(rows), self._stored)
        order = np.argsort(rows)  # in the file's order, each chunk is decompressed once
        cache_bytes = _CACHE_BYTES * self.whole_chunks
        with checks.naming(self._path), hdf5.opened(self._path, rdcc_nbytes=cache_bytes) as file:
            x = file["X"]
            for row, start, stop in runs(rows[order]):
                stored[order[start:stop]] = x[row : row + stop - start]
        return as_frames(stored)


def _parts(folder: Path) -> list[Path]:
    """The folder's HDF5 files, part2 before part10. A damaged .h5 counts, so that it is refused."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    parts = [path for path in files if path.suffix.lower() in SUFFIXES or hdf5.is_hdf5(path)]
    return sorted(parts, key=lambda path: (len(path.name), path.name))


def _read_part(path: Path) -> tuple[Rows, np.ndarray, np.ndarray, np.ndarray]:
    with hdf5.opened(path) as file:
        x, one_hot, snr_db = (hdf5.stored_array(file, key) for key in "XYZ")
        if x.ndim != 3 or 2 not in x.shape[1:] or one_hot.shape != (len(x), 24) or snr_db.size != len(x):
            raise InputError(
                f"has X {x.shape}, Y {one_hot.shape} and Z {snr_db.shape}, not RadioML 2018's "
                "(n, length, 2), (n, 24) and (n, 1); save other data as .npz with its class names"
            )
        checks.check_size(len(x), x.shape[1] * x.shape[2] // 2)
        labels = np.empty(len(x), np.int64)
        for start in range(0, len(x), _LABEL_ROWS):
            labels[start : start + _LABEL_ROWS] = checks.from_one_hot(one_hot[start : start + _LABEL_ROWS])
        offset = x.id.get_offset()  # None unless the rows lie end to end, uncompressed
        frames = _ChunkedFrames(path, x) if offset is None else FileFrames(path, offset, x.dtype, x.shape)
        return frames, labels, checks.snr_labels(snr_db[:], len(x)), np.ravel(file.attrs.get(_SYMBOL, []))
