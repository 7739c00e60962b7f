"""The generated set that the shipped model learns from."""

import numpy as np
from threadpoolctl import threadpool_limits

from rfgrn.data.dataset import Dataset
from rfgrn.progress import Progress, silent
from rfgrn.radio.wild.emitters import EMITTERS
from rfgrn.radio.wild.reception import receive

LENGTH = 4096


class _Halves:
    """Frames held as float16, whose rounding is 70 dB down."""

    def __init__(self, n_frames: int) -> None:
        self.values = np.zeros((n_frames, 2, LENGTH), np.float16)
        self.shape = self.values.shape

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        return self.values[rows].astype(np.float32)


def wild_dataset(frames_per_class: int, *, seed: int = 0, progress: Progress = silent) -> Dataset:
    """Tuned frames of every class of `EMITTERS`, with zeros after the short ones and in-band SNR labels."""
    y = np.repeat(np.arange(len(EMITTERS)), frames_per_class)
    x, snr_db, rows = _Halves(len(y)), np.empty(len(y)), iter(range(len(y)))
    with threadpool_limits(1, "blas"):
        for done, (name, emitter) in enumerate(EMITTERS.items()):
            progress("generating", done, len(EMITTERS), name)
            rng = np.random.default_rng([seed, *name.encode()])
            for _, row in zip(range(frames_per_class), rows, strict=False):
                frame, snr_db[row] = receive(rng, emitter, LENGTH)
                x.values[row, :, : len(frame)] = frame.real, frame.imag
    progress("generating", len(EMITTERS), len(EMITTERS), "")
    return Dataset(
        x,
        y,
        tuple(EMITTERS),
        snr_db=snr_db.round(),
        groups=np.arange(len(y)),
        name="generated-wild",
        description=f"Generated with the settings and flaws of real transmitters and receivers (seed {seed})",
        tuned=True,
    )
