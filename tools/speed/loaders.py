"""Reading and writing data beside pickle, NumPy, h5py and scikit-learn. Files are in the page cache."""

import os
import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from sklearn.model_selection import train_test_split

from rfgrn import Dataset, load_dataset
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.load import save_dataset
from rfgrn.data.screening import usable
from rfgrn.data.splits import split
from tools.inputs import write_pickle
from tools.speed.bench import Bench
from tools.speed.commands import importing, run_rfgrn
from tools.speed.harness import COMMAND, PYTHON, Floor, Ours, Peer, Race

_BATCH, _N_BATCHES = 256, 40
_SLICE = 2**16  # samples


def races(bench: Bench) -> Iterator[Race]:
    for about in (2_200, 180_000):
        yield from _in_memory(bench, bench.size(about, least=1_100))
    yield _small_hdf5(bench, bench.size(500, least=24))
    yield from _large_hdf5(bench, bench.size(40_000, least=_BATCH))
    for about in (20, 600):
        yield _csv(bench, bench.size(about, least=2))
    for about in (2**17, 2**26):
        yield _raw_capture(bench, bench.size(about, least=4096))


def _in_memory(bench: Bench, about: int) -> Iterator[Race]:
    pickled = bench.path("set.pkl")
    size = f"{write_pickle(pickled, about, bench.rng):,} × 128"

    def unpickle() -> np.ndarray:
        with pickled.open("rb") as file:
            return np.vstack(list(pickle.load(file).values()))

    yield Race(
        size, _loading("pickle", pickled), [Peer("`pickle.load`, `vstack`", unpickle, importing("numpy"))]
    )

    data = load_dataset(pickled)
    npz, plain_npz = bench.saved(data), bench.path("plain.npz")

    def savez() -> None:
        with plain_npz.open("wb") as file:
            np.savez(file, x=data.x, y=data.y, snr_db=data.snr_db)
            file.flush()
            os.fsync(file.fileno())

    yield Race(
        size, _loading(".npz", npz), [Peer("`numpy.load`", lambda: dict(np.load(npz)), importing("numpy"))]
    )
    yield Race(
        size, [Ours("save .npz", PYTHON, lambda: save_dataset(data, npz))], [Peer("`savez`, `fsync`", savez)]
    )
    yield _splitting(data)


def _loading(kind: str, path: Path) -> list[Ours]:
    return [
        Ours(kind, PYTHON, lambda: load_dataset(path)),
        Ours(f"`info` on {kind}", COMMAND, lambda: run_rfgrn("info", path)),
    ]


def _splitting(data: Dataset) -> Race:
    cells = np.unique(data.snr_db, return_inverse=True)[1] * len(data.classes) + data.y
    rows = np.arange(len(data))
    peer = Peer("`train_test_split`", lambda: train_test_split(rows, test_size=0.2, stratify=cells))
    return Race(f"{len(data):,} rows", [Ours("split", PYTHON, lambda: split(data))], [peer])


def _write_hdf5(bench: Bench, n_frames: int) -> Path:
    """In RadioML 2018's layout, sorted by class."""
    with h5py.File(path := bench.path("set.h5"), "w") as file:
        file["X"] = bench.rng.random((n_frames, 1024, 2), np.float32)
        file["Y"] = np.eye(24, dtype=np.int64)[np.arange(n_frames) * 24 // n_frames]
        file["Z"] = np.zeros((n_frames, 1), np.int64)
    return path


def _small_hdf5(bench: Bench, n_frames: int) -> Race:
    path = _write_hdf5(bench, n_frames)

    def read() -> tuple[np.ndarray, ...]:
        with h5py.File(path) as file:
            return file["X"][:].transpose(0, 2, 1).copy(), file["Y"][:].argmax(1), file["Z"][:]

    return Race(f"{n_frames:,} × 1,024", _loading("HDF5", path), [Peer("h5py", read, importing("h5py"))])


def _large_hdf5(bench: Bench, n_frames: int) -> Iterator[Race]:
    """A file that is large enough to stay on disk."""
    path, size = _write_hdf5(bench, n_frames), f"{n_frames:,} × 1,024"
    data = load_dataset(path)
    batches = [bench.rng.choice(n_frames, _BATCH, replace=False) for _ in range(_N_BATCHES)]

    def read(x: h5py.Dataset | np.memmap) -> int:
        return sum(len(x[np.sort(rows)].transpose(0, 2, 1).copy()) for rows in batches)

    with h5py.File(path) as file:
        x = file["X"]
        mapped = np.memmap(path, x.dtype, "r", x.id.get_offset(), x.shape)
        ours = Ours("shuffled batches", PYTHON, lambda: sum(len(data.x[rows]) for rows in batches))
        peers = [Peer("h5py, sorted rows", partial(read, x)), Peer("`numpy.memmap`", partial(read, mapped))]
        yield Race(f"{_N_BATCHES} × {_BATCH} of {size}", [ours], peers)

        starts = range(0, n_frames, _BATCH)
        floor = Floor("h5py, reading only", lambda: sum(len(x[start : start + _BATCH]) for start in starts))
        yield Race(
            size, [Ours("open, screen and hash HDF5", PYTHON, lambda: usable(load_dataset(path)))], [floor]
        )


def _csv(bench: Bench, n_frames: int) -> Race:
    path = bench.path("test_data.csv")
    path.write_text(
        (",".join(f"{i:.5g}{q:+.5g}i" for i, q in bench.rng.normal(size=(1024, 2))) + "\n") * n_frames
    )
    for column in ("labels", "snr"):
        path.with_name(f"test_{column}.csv").write_text("0\n" * n_frames)

    def loadtxt() -> np.ndarray:
        return np.loadtxt(path.read_text().replace("i", "j").splitlines(), np.complex64, delimiter=",")

    ours = Ours("HisarMod CSV", PYTHON, lambda: load_dataset(path))
    return Race(f"{n_frames:,} × 1,024", [ours], [Peer("`numpy.loadtxt`", loadtxt)])


def _raw_capture(bench: Bench, n_samples: int) -> Race:
    path = bench.path("noise.cu8")
    np.resize(bench.rng.normal(128, 12, 2**20).astype(np.uint8), 2 * n_samples).tofile(path)

    def decode() -> None:
        samples = open_recordings(path)[0].segments[0].samples
        for start in range(0, len(samples), _SLICE):
            samples[start : start + _SLICE]

    def fromfile() -> None:
        with path.open("rb") as file:
            while len(values := np.fromfile(file, np.uint8, 2 * _SLICE)):
                ((values.astype(np.float32) - 127.5) / 128).view(np.complex64)

    ours = Ours("open and decode `cu8`", PYTHON, decode)
    return Race(f"{n_samples:,} samples", [ours], [Peer("`numpy.fromfile`", fromfile)])
