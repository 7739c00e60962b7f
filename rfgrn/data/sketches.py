"""Recognising an example after it has been rescaled, rounded or stored in another type.

A frame's sketch is a SimHash (Charikar, 2002): the signs of 128 fixed random projections. Two frames differ
in each bit with a probability of θ / π, where θ is the angle between what is projected. Model files store
sketches, so their definition must never change.
"""

from hashlib import shake_256
from itertools import product

import numpy as np

from rfgrn.data.dataset import digests
from rfgrn.data.kinds import FRAMES, kind_of
from rfgrn.data.rows import Rows, chunks

_BITS = 128
_NEAR, _FAR = 10, 20  # differing bits; independent frames come so close with a chance of 7e-25 and 4e-16
_MANY = 0.1  # of the smaller set
_QUERIES = 1 << 10  # at a time, which bounds the memory of their candidates


def sketches(x: Rows) -> np.ndarray:
    """The sketch of each example, as uint64 of shape (n, 2)."""
    if kind_of(x.shape[1:]) is not FRAMES:  # an image keeps its 8-bit levels in any type
        parts = [np.c_[digests(levels), digests(255 - levels)] for levels in map(_levels, chunks(x))]
    else:
        planes = _planes(max(x.shape[2] - 3, 0))
        signs = (_texture(chunk) @ planes > 0 for chunk in chunks(x))
        parts = [np.packbits(bits, axis=1).view("<u8") for bits in signs]
    return np.concatenate([np.empty((0, 2), np.uint64), *parts])


def resemble(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which of the sketches `queries` belong to a copy of an example that has one of the sketches `known`.

    If many prove to be copies and some are rounded, the cleanest will have suffered most, so the search is
    widened. Otherwise that would only find clean frames that happen to look alike.
    """
    known = np.unique(known[known.any(1)], axis=0)  # a frame without texture has no bit set
    distances = _distances(queries, known, flips=[0])
    found = distances <= _NEAR
    if distances[found].any() and found.sum() >= _MANY * min(len(queries), len(known)):
        found[~found] = _distances(queries[~found], known, flips=[0, *(1 << np.arange(16))]) <= _FAR
    return found


def _distances(queries: np.ndarray, known: np.ndarray, flips: list[int]) -> np.ndarray:
    """The Hamming distance to the nearest known sketch that agrees in a block of 16 bits but for one flip.

    This is multi-index hashing (Norouzi, Punjani and Fleet, 2012).
    """
    distances = np.full(len(queries), _BITS, np.uint8)
    for ours, theirs in zip(_blocks(queries), _blocks(known), strict=True):
        ordered, counts = known[np.argsort(theirs, kind="stable")], np.bincount(theirs, minlength=1 << 16)
        ends, open_rows = counts.cumsum(), np.flatnonzero(distances > _NEAR)
        for flip, rows in product(flips, np.array_split(open_rows, len(open_rows) // _QUERIES + 1)):
            keys = ours[rows] ^ flip
            owners = np.repeat(rows, sizes := counts[keys])
            candidates = np.arange(len(owners)) + np.repeat(ends[keys] - sizes.cumsum(), sizes)
            first, second = np.bitwise_count(queries.take(owners, 0) ^ ordered.take(candidates, 0)).T
            np.minimum.at(distances, owners, first + second)
    return distances


def _texture(frames: np.ndarray) -> np.ndarray:
    """The slope of the size of each frame's second difference, of shape (n, length - 3).

    The differences leave mostly noise, which no two frames share, and remove any offset. The size ignores
    the carrier's phase and the order of I and Q, and gain changes no sign.
    """
    with np.errstate(invalid="ignore"):  # silence gives NaN, and so no bits
        curvature = np.diff(frames / np.abs(frames).max(axis=(1, 2), keepdims=True), 2)
    return np.diff(np.sqrt(np.square(curvature).sum(1)))


def _planes(n_dims: int) -> np.ndarray:
    """±1 of shape (n_dims, `_BITS`), from a hash, since NumPy's random streams may change."""
    bits = np.unpackbits(np.frombuffer(shake_256(b"rfgrn").digest(n_dims * _BITS // 8), np.uint8))
    return 2 * bits.reshape(n_dims, _BITS).astype(np.float32) - 1


def _levels(images: np.ndarray) -> np.ndarray:
    return np.rint(255 * images) + 0.0  # the sum turns -0 into 0


def _blocks(sketched: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(sketched).view(np.uint16).T
