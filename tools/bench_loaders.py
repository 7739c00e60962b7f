"""Time the data layer against plain pickle, h5py and NumPy on generated files.

Run as ``python tools/bench_loaders.py [--frames N]``. Times are the least CPU time of three runs, with
the files in the page cache. Peak memory is measured on Linux only.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.load import load_dataset, save_dataset
from rfgrn.data.rows import Selection
from rfgrn.data.screening import usable
from rfgrn.data.splits import split
from rfgrn.radio.names import CLASSES_2016, CLASSES_2018

RNG = np.random.default_rng(0)
PEAK_MEMORY = """
import re, sys
from rfgrn.data.load import load_dataset
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
size = load_dataset(sys.argv[1]).x.nbytes
print(f"{(peak() - before) / size:.2f}")
"""


def compare(job: str, ours: Callable[[], object], peer_name: str, peer: Callable[[], object]) -> None:
    own_s, peer_s = (min(timeit.repeat(f, timer=time.process_time, number=1, repeat=3)) for f in (ours, peer))
    print(f"| {job} | {own_s:.3f} | {peer_name} | {peer_s:.3f} | {own_s / peer_s:.2f} |", flush=True)


def bench_pickle_and_npz(folder: Path, n_frames: int) -> None:
    keys = [(name, snr_db) for name in CLASSES_2016 for snr_db in range(-20, 20, 2)]
    with (folder / "set.pkl").open("wb") as file:
        pickle.dump({key: RNG.standard_normal((n_frames // 220, 2, 128), np.float32) for key in keys}, file)

    def plain_pickle() -> np.ndarray:
        with (folder / "set.pkl").open("rb") as file:
            return np.vstack(list(pickle.load(file).values()))

    compare("Load a pickle", lambda: load_dataset(folder / "set.pkl"), "pickle.load, vstack", plain_pickle)
    dataset, npz = load_dataset(folder / "set.pkl"), folder / "set.npz"
    compare(
        "Save .npz",
        lambda: save_dataset(dataset, npz),
        "numpy.savez",
        lambda: np.savez(folder / "peer.npz", x=dataset.x, y=dataset.y, snr_db=dataset.snr_db),
    )
    compare("Load .npz", lambda: load_dataset(npz), "numpy.load", lambda: dict(np.load(npz)))


def bench_hdf5(folder: Path, n_frames: int) -> None:
    path = folder / "set.h5"
    with h5py.File(path, "w") as file:
        file["X"] = RNG.random((n_frames, 1024, 2), np.float32)
        file["Y"] = np.eye(24, dtype=np.int64)[np.arange(n_frames) * 24 // n_frames]
        file["Z"] = np.zeros((n_frames, 1), np.int64)
    dataset = load_dataset(path)
    batches = [RNG.choice(n_frames, 256, replace=False) for _ in range(40)]
    with h5py.File(path) as file:
        x = file["X"]
        compare(
            "Read 40 random batches of 256 from HDF5",
            lambda: sum(len(dataset.x[rows]) for rows in batches),
            "h5py, sorted rows, transposed",
            lambda: sum(len(x[np.sort(rows)].transpose(0, 2, 1).copy()) for rows in batches),
        )
        compare("Screen and hash HDF5", lambda: usable(dataset), "h5py, read only", lambda: x[:])


def bench_csv(folder: Path, n_frames: int) -> None:
    path = folder / "test_data.csv"
    row = ",".join(f"{i:.5g}{q:+.5g}i" for i, q in RNG.standard_normal((1024, 2))) + "\n"
    path.write_text(row * n_frames)
    for column in ("labels", "snr"):
        (folder / f"test_{column}.csv").write_text("0\n" * n_frames)
    compare(
        "Load HisarMod CSV",
        lambda: load_dataset(path),
        "numpy.loadtxt",
        lambda: np.loadtxt(path.read_text().replace("i", "j").splitlines(), np.complex64, delimiter=","),
    )


def bench_split() -> None:
    from sklearn.model_selection import train_test_split

    y, snr, _ = np.indices((24, 26, 4096)).reshape(3, -1)
    rows = np.arange(len(y))
    on_disk = Selection(np.empty((0, 2, 1024)), rows, digests=RNG.integers(2**63, size=len(y), dtype="u8"))
    dataset = Dataset(on_disk, y, CLASSES_2018, 2.0 * snr)
    compare(
        f"Split {len(y):,} rows",
        lambda: split(dataset),
        "scikit-learn, stratified",
        lambda: train_test_split(rows, test_size=0.2, stratify=26 * y + snr, random_state=0),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=220_000, help="frames in the pickle")
    n_frames = parser.parse_args().frames
    print("| Job | rfgrn, s | Peer | Peer, s | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bench_pickle_and_npz(folder, n_frames)
        bench_hdf5(folder, max(n_frames // 6, 33_000))  # large enough to stay on disk
        bench_csv(folder, n_frames // 220)
        bench_split()
        if sys.platform == "linux":
            ratio = subprocess.check_output(
                [sys.executable, "-c", PEAK_MEMORY, folder / "set.pkl"], text=True
            )
            print(f"\nPeak memory of loading the pickle, over the size of its frames: {ratio.strip()}")


if __name__ == "__main__":
    main()
