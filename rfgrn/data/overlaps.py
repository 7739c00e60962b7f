"""Finding, by their content, frames that share samples."""

import numpy as np

from rfgrn.data.dataset import digests
from rfgrn.data.rows import Rows, Selection, chunks

_PROBE = 33  # samples compared at the start of each half; their 2 x 32 slopes fill a 64-bit key
_TOLERANCE = 2e-3  # of the peak: passes float16 rounding, and fails on noise down to about -55 dB
_BLOCK = 4096


def duplicates(x: Rows) -> np.ndarray:
    """Pairs of rows, of shape (2, n_pairs), that link up all exact copies.

    Frames on disk are not read: they are compared only if their digests are known.
    """
    if isinstance(x, np.ndarray):
        # Copies agree in any one value, and few other frames do: only those need hashing.
        middle = (slice(None), *(size // 2 for size in x.shape[1:]))
        rows = np.union1d(*_equal_pairs(x[middle]))
        return rows[_equal_pairs(digests(Selection(x, rows)))]
    if isinstance(x, Selection) and (x.digests is not None or isinstance(x.source, np.ndarray)):
        return _equal_pairs(digests(x))
    return np.empty((2, 0), np.intp)


def half_overlaps(x: Rows) -> np.ndarray:
    """Pairs of rows, of shape (2, n_pairs), where the second starts in the middle of the first.

    RadioML 2016.04c's windows do. Each may have its own gain, and they may come in any order. Frames on
    disk, and frames too short to tell, give no pairs.
    """
    if isinstance(x, Selection):
        places = np.full(x.source.shape[0], -1)
        places[x.rows] = np.arange(len(x))
        pairs = places[half_overlaps(x.source)]
        return pairs[:, (pairs >= 0).all(0)]
    if not isinstance(x, np.ndarray) or x.ndim != 3 or x.shape[1] != 2 or x.shape[2] < 32 or len(x) < 2:
        return np.empty((2, 0), np.intp)
    half = x.shape[2] // 2
    heads, tails = x[:, :, : min(_PROBE, half)], x[:, :, half : half + min(_PROBE, half)]
    head_keys, tail_keys = _slope_keys(x, half)

    # Rounding after a change of gain can flip a slope, so neighbours are allowed a few that differ.
    near = np.flatnonzero(np.bitwise_count(tail_keys[:-1] ^ head_keys[1:]) <= 4)
    pairs = np.stack([near, near + 1])
    if np.intersect1d(head_keys, tail_keys, assume_unique=True).size:  # most sets repeat no key
        pairs = np.hstack([pairs, _matches(tail_keys, head_keys), _matches(head_keys, tail_keys)[::-1]])
    blocks = np.array_split(pairs, pairs.shape[1] // _BLOCK + 1, axis=1)
    return np.hstack([block[:, _proportional(tails[block[0]], heads[block[1]])] for block in blocks])


def _equal_pairs(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys)
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    return np.stack([order[repeats], order[repeats + 1]])


def _slope_keys(x: np.ndarray, half: int) -> np.ndarray:
    """Whether each sample of a probe is above the one before: a signature that no gain changes.

    Returns uint64 of shape (2, n_frames), for the first halves and the second.
    """
    keys, n_slopes = [], min(_PROBE, half) - 1
    for chunk in chunks(x):
        values, rising = chunk.reshape(-1), np.empty(chunk.shape, bool)
        np.greater(values[1:], values[:-1], out=rising.reshape(-1)[:-1])  # far quicker than probe by probe
        probes = np.zeros((2, len(chunk), 2, _PROBE - 1), bool)
        probes[..., :n_slopes] = rising[..., :n_slopes], rising[..., half : half + n_slopes]
        keys.append(np.packbits(probes).view(np.uint64).reshape(2, -1))
    return np.hstack(keys)


def _matches(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row of `keys` that `others` has too, paired with one such row of `others`."""
    rows, order = np.argsort(keys), np.argsort(others)
    found = order[np.searchsorted(others[order], keys[rows]) % len(others)]
    return np.stack([rows, found])[:, keys[rows] == others[found]]


def _proportional(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # silence gives NaN, and so overlaps nothing
        first, second = (x / np.abs(x).max(axis=(1, 2), keepdims=True) for x in (first, second))
    return np.abs(first - second).max(axis=(1, 2)) < _TOLERANCE
