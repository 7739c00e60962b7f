"""Cells of a waterfall that noise cannot explain.

A signal stands out best in a cell of its own shape, so cells grow by fours in time and in frequency.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rfgrn.radio.detection.spectra import count_looks, noise_ceiling

SIGMAS = 7.0  # one noise cell in 10^12 passes, and there are fewer cells than twice the samples
WEAKEST = 1.8  # power over the floor that a cell needs however large it is
_MOST = 2048  # seeds of one shape in one block


class Seed(NamedTuple):
    """A cell of `height` rows from `row`, and `width` bins about `centre`, `margin` over its `threshold`."""

    margin: float
    row: int
    height: int
    centre: int
    width: int
    threshold: float


def find_seeds(ratio: np.ndarray, per_row: int, doubt: float) -> list[Seed]:
    """The seeds in `ratio`, the (n_rows, n_bins) power over a floor that may be `doubt` times too low.

    The strongest comes first.
    """
    seeds = []
    for cells, height in _taller(ratio):
        width = 1
        while True:
            threshold = max(doubt * noise_ceiling(count_looks(height * per_row, width), SIGMAS), WEAKEST)
            if cells.max() > threshold:
                rows, columns = _peaks(cells, threshold)
                peaks = zip(cells[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
                seeds += [
                    Seed(power - threshold, row * height, height, column * width, width, threshold)
                    for power, row, column in peaks
                ]
            if cells.shape[1] < 8 or threshold == WEAKEST:  # a wider cell could only be weaker
                break
            cells, width = _widen(cells), 4 * width
    return sorted(seeds, reverse=True)


def _taller(cells: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """`cells`, then the means of more and more of its rows, each with their number."""
    height = 1
    yield cells, height
    while len(cells) > 1:
        step = min(4, len(cells))
        groups = cells[: len(cells) // step * step].reshape(-1, step, cells.shape[1])
        cells, height = np.einsum("rsk->rk", groups) / step, height * step
        yield cells, height


def _widen(cells: np.ndarray) -> np.ndarray:
    """Means of four columns, centred on every fourth so that a mirrored spectrum gives mirrored cells."""
    ends = cells[:, 2::4] * np.float32(0.5)
    sums, before = cells[:, ::4] + cells[:, 1::4] + ends, cells[:, 3::4] + ends
    sums[:, 1:] += before[:, :-1]
    sums[:, 0] += before[:, -1]
    return sums / 4


def _peaks(cells: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the strongest cells over `threshold` that no neighbour exceeds."""
    lit = np.flatnonzero((cells > threshold).any(1))
    earlier, power, later = (cells.take(lit + step, axis=0, mode="clip") for step in (-1, 0, 1))
    ring = np.concatenate([power[:, -1:], power, power[:, :1]], axis=1)
    neighbours = np.maximum(np.maximum(earlier, later), np.maximum(ring[:, :-2], ring[:, 2:]))
    peaks = np.flatnonzero((power > threshold) & (power >= neighbours))
    row, column = np.divmod(peaks[power.take(peaks).argsort()[-_MOST:]], cells.shape[1])
    return lit[row], column
