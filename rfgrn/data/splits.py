"""Train/test splits that are stratified by class and SNR and do not leak."""

import math

import numpy as np

from rfgrn.data.dataset import Dataset, digests
from rfgrn.data.rows import Rows, RowSubset, chunks
from rfgrn.errors import InputError

_PROBE = 33  # samples compared in looking for a match; their 2 x 32 slopes fill a 64-bit key
_TOLERANCE = 2e-3  # of the peak: passes float16 rounding, and fails on noise down to about -55 dB
_RUNS, _SAMPLE_VALUES = 8, 1 << 23  # of the sample, and the most samples in it
_SIEVE = 1 << 20
_TRIED = 64  # pairs of the sample at one shift

_MAX_SNR_LEVELS = 64  # more distinct values than this are a continuous SNR
_SNR_BANDS = 10
_MAX_WHOLE_CHAIN = 16  # a longer chain of overlapping frames may be a whole cell, so it has to be cut


def split(dataset: Dataset, *, test_fraction: float = 0.2, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows for training and for testing.

    Each (class, SNR) cell gives its share to the test set. A group, or a set of identical frames, stays
    on one side. Without groups, neighbouring frames may share a burst, so the share is one contiguous
    run: the end of the cell with seed 0. A test set given by the data set's authors is used as it is.

    Returns
    -------
    train_rows, test_rows : ndarray
        Ascending row numbers. Every class is in training. A frame that would share samples with the
        other side is in neither. `test_rows` is empty only if no frame can be spared.

    Examples
    --------
    >>> import rfgrn
    >>> data = rfgrn.generate_dataset(classes=["BPSK", "QPSK"], frames_per_cell=5, snr_db=[10])
    >>> train_rows, test_rows = split(data)
    >>> len(train_rows), data.labels[test_rows].tolist()
    (8, ['BPSK', 'QPSK'])
    """
    if not 0 < test_fraction < 1:
        raise InputError(f"test_fraction is {test_fraction}; give a value between 0 and 1, such as 0.2")
    if seed < 0:
        raise InputError(f"seed is {seed}; give a whole number from 0 up")
    if len(dataset) == 0:
        raise InputError(f"{dataset.name}: holds no frames to split")
    pairs = overlaps(dataset.x)
    units = _units(dataset, pairs)
    test = dataset.marked_test
    if test is None:
        test = _choose_test_units(dataset, units, _places(pairs, len(dataset)), test_fraction, seed)[units]
    train = ~np.isin(units, units[test])

    first, second = pairs[:, test[pairs[0]] != test[pairs[1]]]
    leaks, leaked = np.where(test[first], [second, first], [first, second])
    # Of two frames that overlap across the cut, the training one goes, unless its class needs it.
    spare = np.isin(dataset.y[leaks], np.delete(dataset.y, leaks)[np.delete(train, leaks)])
    kept = np.ones(len(dataset), bool)
    kept[np.where(spare, leaks, leaked)] = False
    return np.flatnonzero(train & kept), np.flatnonzero(test & kept)


def _units(dataset: Dataset, pairs: np.ndarray) -> np.ndarray:
    """For each row, the number of the smallest set of rows that must stay together."""
    chains = _components(pairs, len(dataset))
    short = np.bincount(chains)[chains[pairs[0]]] <= _MAX_WHOLE_CHAIN
    links = [duplicates(dataset.x), pairs[:, short]]
    if dataset.groups is not None:
        _, firsts, groups = np.unique(dataset.groups, return_index=True, return_inverse=True)
        links.append(np.stack([firsts[groups], np.arange(len(dataset))]))
    return _components(np.hstack(links), len(dataset))


def _components(pairs: np.ndarray, n_rows: int) -> np.ndarray:
    """Connected components, numbered in the order of their first rows."""
    if pairs.size == 0:
        return np.arange(n_rows)
    from scipy.sparse import coo_array  # slow to import
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def _places(pairs: np.ndarray, n_rows: int) -> np.ndarray:
    """Each row's place in time. Shuffled windows are put back in order, so that few lie at the cut."""
    if pairs.size == 0 or np.median(np.abs(pairs[0] - pairs[1])) <= np.bincount(pairs.ravel()).max():
        return np.arange(n_rows)
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    graph = csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(n_rows, n_rows))
    places = np.arange(n_rows)
    linked, order = np.unique(pairs), reverse_cuthill_mckee(graph)
    places[order[np.isin(order, linked)]] = linked
    return places


def _snr_bands(dataset: Dataset) -> np.ndarray:
    """For each row, a number below `_MAX_SNR_LEVELS`: its SNR level, or its decile of a continuous SNR."""
    if dataset.snr_db is None:
        return np.zeros(len(dataset), np.intp)
    levels = np.unique(dataset.snr_db)
    if len(levels) > _MAX_SNR_LEVELS:
        levels = np.quantile(dataset.snr_db, np.arange(1, _SNR_BANDS) / _SNR_BANDS, method="lower")
    return np.searchsorted(levels, dataset.snr_db)


def _choose_test_units(
    dataset: Dataset, units: np.ndarray, places: np.ndarray, fraction: float, seed: int
) -> np.ndarray:
    """Whether each unit is for testing. A unit counts towards the cell of its first row."""
    rng = np.random.default_rng(seed)
    y = dataset.y.astype(np.intp)
    sizes = np.bincount(units)
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(units), prepend=-1))
    cells = (y * _MAX_SNR_LEVELS + _snr_bands(dataset))[firsts]
    movable = ~_holds_most_of_a_class(y, units, max(fraction, 0.5))
    order = np.lexsort((places[firsts], cells))

    # A cell's share is rarely a whole number of units, so what it owes is carried to the class's next
    # cell. Classes round at evenly spread thresholds, or tiny cells would all round at the same SNRs.
    labels = np.flatnonzero(np.bincount(y[firsts]))
    thresholds = dict(zip(labels, (rng.permutation(len(labels)) + 0.5) / len(labels), strict=True))
    owed = dict.fromkeys(labels, 0.0)
    test = np.zeros(len(sizes), bool)
    for members in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        label = y[firsts[members[0]]]
        owed[label] += fraction * sizes[members].sum()
        if dataset.groups is not None:
            queue = rng.permutation(members)
        else:  # from the end of the cell, or of another of its folds: equal folds end where bursts do
            queue, fold = members[::-1], max(1, round(fraction * len(members)))
            if seed:
                queue = np.roll(queue, -fold * rng.integers(len(members) // fold))
        queue = queue[movable[queue]]
        taken = queue[sizes[queue].cumsum() - thresholds[label] * sizes[queue] <= owed[label]]
        test[taken] = True
        owed[label] -= sizes[taken].sum()

    if dataset.kind.scarce:  # a class may have too few recordings for its share to come to one
        for label in np.unique(y):
            members = rng.permutation(np.unique(units[y == label]))
            test[members[movable[members]][:1]] |= not test[members].any()
    if not test.any() and movable.any():
        candidates = np.flatnonzero(movable)[::-1]
        test[candidates[sizes[candidates].argmin()]] = True
    for label in np.flatnonzero(np.bincount(y) == np.bincount(y, test[units])):
        test[units[y == label][:1]] = False  # the class had nothing left to train on
    return test


def _holds_most_of_a_class(y: np.ndarray, units: np.ndarray, share: float) -> np.ndarray:
    """Whether each unit has more than `share` of the rows of some class."""
    totals = np.bincount(y)
    pairs, counts = np.unique(units * len(totals) + y, return_counts=True)
    unit, label = np.divmod(pairs, len(totals))
    return np.bincount(unit, counts > share * totals[label]) > 0


def duplicates(x: Rows) -> np.ndarray:
    """Pairs of rows, of shape (2, n_pairs), that link up all exact copies.

    Frames on disk are not read: they are compared only if their digests are known.
    """
    if isinstance(x, np.ndarray):
        # Copies agree in any one value, and few other frames do: only those need hashing.
        middle = (slice(None), *(size // 2 for size in x.shape[1:]))
        rows = np.union1d(*_equal_pairs(x[middle]))
        return rows[_equal_pairs(digests(RowSubset(x, rows)))]
    if isinstance(x, RowSubset) and (x.digests is not None or isinstance(x.source, np.ndarray)):
        return _equal_pairs(digests(x))
    return np.empty((2, 0), np.intp)


def overlaps(x: Rows) -> np.ndarray:
    """Pairs of rows, of shape (2, n_pairs), where the second starts inside the first.

    Sliding windows do, such as RadioML 2016.04c's, which overlap by half. Each may have its own gain, and
    they may come in any order. A sample tells which shifts to look for, so most sets on disk are not read.
    """
    if isinstance(x, RowSubset):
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
    firsts, seconds = (chunks(RowSubset(x, rows)) for rows in pairs)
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
