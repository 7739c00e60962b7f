"""Finding, by their content, frames that share samples."""

import math

import numpy as np

from rfgrn.data.dataset import digests
from rfgrn.data.rows import Rows, Selection, chunks

_PROBE = 33  # samples compared in looking for a match; their 2 x 32 slopes fill a 64-bit key
_TOLERANCE = 2e-3  # of the peak: passes float16 rounding, and fails on noise down to about -55 dB
_RUNS, _SAMPLE_VALUES = 8, 1 << 23  # of the sample, and the most samples in it
_SIEVE = 1 << 20
_TRIED = 64  # pairs of the sample at one shift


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


def overlaps(x: Rows) -> np.ndarray:
    """Pairs of rows, of shape (2, n_pairs), where the second starts inside the first.

    Sliding windows do, such as RadioML 2016.04c's, which overlap by half. Each may have its own gain, and
    they may come in any order. A sample tells which shifts to look for, so most sets on disk are not read.
    """
    if isinstance(x, Selection):
        places = np.full(x.source.shape[0], -1)
        places[x.rows] = np.arange(len(x))
        pairs = places[overlaps(x.source)]
        return pairs[:, (pairs >= 0).all(0)]
    none = np.empty((2, 0), np.intp)
    if len(x.shape) != 3 or x.shape[1] != 2 or x.shape[2] < 32 or x.shape[0] < 2:
        return none
    shifts = _shifts(x[_sample(x.shape)]) | ({x.shape[2] // 2} if isinstance(x, np.ndarray) else set())
    return np.hstack([none, *(_shifted(x, shift) for shift in sorted(shifts))])


def _sample(shape: tuple[int, ...]) -> np.ndarray:
    """Runs of rows. Even if n sliding windows are shuffled, 4√n of them hold some 16 pairs at each shift."""
    run = max(2, min(math.isqrt(shape[0]) // 2, _SAMPLE_VALUES // (_RUNS * shape[2])))
    starts = np.arange(_RUNS) * shape[0] // _RUNS
    return np.unique(np.minimum(starts[:, None] + np.arange(run), shape[0] - 1))


def _shifts(frames: np.ndarray) -> set[int]:
    """The distances from the start of one frame at which another starts."""
    if frames.shape[2] <= _PROBE:
        return set()
    slopes = (frames[..., 1:] > frames[..., :-1]).astype(np.uint64)
    keys = slopes[:, 0] << 1 | slopes[:, 1]
    for span in (1, 2, 4, 8, 16):  # each pass doubles the run of slopes in a key
        keys = keys[:, :-span] << 2 * span | keys[:, span:]
    places, seconds = _matches(keys[:, 1:].ravel(), keys[:, 0])
    firsts, shifts = np.divmod(places, keys.shape[1] - 1)
    return {
        shift + 1
        for shift in np.unique(shifts).tolist()
        if _verified(frames, np.stack([firsts, seconds])[:, shifts == shift][:, :_TRIED], shift + 1).size
    }


def _shifted(x: Rows, shift: int) -> np.ndarray:
    """The pairs where the second starts `shift` samples into the first."""
    head_keys, tail_keys = _slope_keys(x, shift)
    # Rounding after a change of gain can flip a slope, so neighbours are allowed a few that differ.
    near = np.flatnonzero(np.bitwise_count(tail_keys[:-1] ^ head_keys[1:]) <= 4)
    pairs = np.stack([near, near + 1])
    if np.intersect1d(head_keys, tail_keys, assume_unique=True).size:  # most sets repeat no key
        pairs = np.hstack([pairs, _matches(tail_keys, head_keys), _matches(head_keys, tail_keys)[::-1]])
    return _verified(x, pairs, shift)


def _verified(x: Rows, pairs: np.ndarray, shift: int) -> np.ndarray:
    """The pairs that agree, but for their gains, in all that they would share."""
    firsts, seconds = (chunks(Selection(x, rows)) for rows in pairs)
    agree = (_proportional(a[..., shift:], b[..., :-shift]) for a, b in zip(firsts, seconds, strict=True))
    return pairs[:, np.concatenate([np.empty(0, bool), *agree])]


def _equal_pairs(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys)
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    return np.stack([order[repeats], order[repeats + 1]])


def _slope_keys(x: Rows, shift: int) -> np.ndarray:
    """Whether each sample of a probe is above the one before: a signature that no gain changes.

    Returns uint64 of shape (2, n_frames), for the probes at 0 and at `shift`.
    """
    keys, n_slopes = [], min(_PROBE, x.shape[2] - shift) - 1
    for chunk in chunks(x):
        values, rising = chunk.reshape(-1), np.empty(chunk.shape, bool)
        np.greater(values[1:], values[:-1], out=rising.reshape(-1)[:-1])  # far quicker than probe by probe
        probes = np.zeros((2, len(chunk), 2, _PROBE - 1), bool)
        probes[..., :n_slopes] = rising[..., :n_slopes], rising[..., shift : shift + n_slopes]
        keys.append(np.packbits(probes).view(np.uint64).reshape(2, -1))
    return np.hstack(keys)


def _matches(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row of `keys` that `others` has too, paired with one such row of `others`."""
    rows = np.flatnonzero(np.isin(keys % _SIEVE, others % _SIEVE, kind="table"))  # leaves few to sort
    rows, order = rows[np.argsort(keys[rows])], np.argsort(others)
    found = order[np.searchsorted(others[order], keys[rows]) % len(others)]
    return np.stack([rows, found])[:, keys[rows] == others[found]]


def _proportional(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # silence gives NaN, and so overlaps nothing
        first, second = (x / np.abs(x).max(axis=(1, 2), keepdims=True) for x in (first, second))
    return np.abs(first - second).max(axis=(1, 2)) < _TOLERANCE
