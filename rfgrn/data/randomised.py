"""The domain-randomised set that the shipped model learns from."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from rfgrn.checkpoint import ResultStore
from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import ConcatenatedRows
from rfgrn.progress import Progress, silent
from rfgrn.radio.synthesis.emitters import CATCH_ALLS, EMITTERS, SHARES, draw_emitter
from rfgrn.radio.synthesis.impairments import receive
from rfgrn.radio.tuning import FRAME_LENGTH
from rfgrn.threads import one_blas_thread


def randomised_frames(name: str, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """One class's tuned frames, with zeros after the short ones, and their in-band SNRs in dB."""
    rng, snr_db = np.random.default_rng([seed, *name.encode()]), np.empty(count)
    x = np.zeros((count, 2, FRAME_LENGTH), np.float16)
    with one_blas_thread:
        for row in range(count):
            frame, snr_db[row] = receive(rng, draw_emitter(rng, name), FRAME_LENGTH)
            x[row, :, : len(frame)] = frame.real, frame.imag
    return x, snr_db


def randomised_dataset(
    frames_per_share: int,
    *,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Dataset:
    """`randomised_frames` of every class and catch-all, as many as its share says.

    Float16 rounds them 70 dB down. With `checkpoint_dir`, a second call takes finished classes from there.
    """
    names, parts = tuple(EMITTERS | CATCH_ALLS), list[tuple[np.ndarray, np.ndarray]]()
    for name in names:
        progress("generating", len(parts), len(names), name)
        count = round(frames_per_share * SHARES.get(name, 1))
        store = _Frames(checkpoint_dir, (name, count), randomised_frames(name, min(count, 8), seed)[0])
        parts.append(store.once("frames", partial(randomised_frames, name, count, seed)))
    progress("generating", len(parts), len(names), "")
    frames, snrs_db = zip(*parts, strict=True)
    x, y = ConcatenatedRows(frames), np.repeat(np.arange(len(parts)), list(map(len, frames)))
    return Dataset(
        x,
        y,
        names,
        snr_db=np.concatenate(snrs_db).round(),
        groups=np.arange(len(y)),
        name="generated-wild",
        description=f"Generated with the settings and flaws of real transmitters and receivers (seed {seed})",
        tuned=True,
    )


class _Frames(ResultStore[tuple[np.ndarray, np.ndarray]]):
    """A store of what `randomised_frames` returns."""

    def _read(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        arrays = safetensors.numpy.load_file(path)
        return arrays["x"], arrays["snr_db"]

    def _encoded(self, result: tuple[np.ndarray, np.ndarray]) -> bytes:
        return safetensors.numpy.save(dict(zip(("x", "snr_db"), result, strict=True)))
