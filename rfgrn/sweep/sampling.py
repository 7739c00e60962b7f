"""A data set's SNR levels, and even samples across them."""

from dataclasses import replace

import numpy as np

from rfgrn.data.dataset import Dataset

_MAX_SNR_LEVELS = 40  # more distinct values are a continuous SNR, which is rounded
_BANDS = {
    "below -10 dB": (-np.inf, -10),
    "-10 to 0 dB": (-10, 0),
    "0 to 10 dB": (0, 10),
    "from 10 dB": (10, np.inf),
}


def on_snr_levels(data: Dataset) -> Dataset:
    """`data`, with its SNR labels rounded and a note of that if they are too many for an axis."""
    if data.snr_db is None or len(np.unique(data.snr_db)) <= _MAX_SNR_LEVELS:
        return data
    step = 2 * np.ceil(np.ptp(data.snr_db) / (2 * _MAX_SNR_LEVELS))
    note = f"SNR labels are rounded down to steps of {step:g} dB."
    return replace(data, snr_db=step * np.floor(data.snr_db / step) + 0.0, notes=(*data.notes, note))


def snr_axis(data: Dataset) -> np.ndarray:
    """Each frame's SNR label, or NaN if there are none."""
    return np.full(len(data), np.nan) if data.snr_db is None else data.snr_db.astype(float)


def snr_bands(snr_db: np.ndarray, examples: str = "frames") -> dict[str, np.ndarray]:
    """A mask for each occupied band, weakest first; a band includes its lower edge. NaN is no SNR."""
    masks = {name: (low <= snr_db) & (snr_db < high) for name, (low, high) in _BANDS.items()}
    occupied = {name: mask for name, mask in masks.items() if mask.any()}
    return occupied or {f"all {examples}": np.ones(len(snr_db), bool)}


class Sampler:
    """Samples of a data set's rows, in proportion from each SNR and class."""

    def __init__(self, y: np.ndarray, snr_db: np.ndarray, seed: int) -> None:
        self._y, self._snr_db, self._rng = y, snr_db, np.random.default_rng(seed)

    def even(self, rows: np.ndarray, size: int) -> np.ndarray:
        """About `size` of `rows`, ascending, with at least one from each SNR; 0 takes all."""
        if not 0 < size < len(rows):
            return rows
        _, level, counts = np.unique(self._snr_db[rows], return_inverse=True, return_counts=True)
        ordered, chosen = rows[np.lexsort((self._rng.random(len(rows)), self._y[rows], level))], []
        for members in np.split(ordered, counts.cumsum()[:-1]):
            share = max(1, round(size * len(members) / len(rows)))
            chosen.append(
                members[((np.arange(share) + self._rng.random()) * len(members) / share).astype(int)]
            )
        return np.sort(np.concatenate(chosen))

    def strong(self, rows: np.ndarray, size: int) -> np.ndarray:
        """An `even` sample of those `rows` that are in their strongest SNR band."""
        *_, strongest = snr_bands(self._snr_db[rows]).values()
        return self.even(rows[strongest], size)
