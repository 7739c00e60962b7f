"""The domain-randomised set that the shipped model learns from."""

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import ConcatenatedRows
from rfgrn.progress import Progress, silent
from rfgrn.radio.synthesis.emitters import EMITTERS, SHARES, draw_emitter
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


def randomised_dataset(frames_per_share: int, *, seed: int = 0, progress: Progress = silent) -> Dataset:
    """`randomised_frames` of every class, as many as its share says. Float16 rounds them 70 dB down."""
    parts: list[tuple[np.ndarray, np.ndarray]] = []
    for name in EMITTERS:
        progress("generating", len(parts), len(EMITTERS), name)
        parts.append(randomised_frames(name, round(frames_per_share * SHARES.get(name, 1)), seed))
    progress("generating", len(parts), len(EMITTERS), "")
    frames, snrs_db = zip(*parts, strict=True)
    x, y = ConcatenatedRows(frames), np.repeat(np.arange(len(parts)), list(map(len, frames)))
    return Dataset(
        x,
        y,
        tuple(EMITTERS),
        snr_db=np.concatenate(snrs_db).round(),
        groups=np.arange(len(y)),
        name="generated-wild",
        description=f"Generated with the settings and flaws of real transmitters and receivers (seed {seed})",
        tuned=True,
    )
