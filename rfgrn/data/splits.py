"""Train/test splits that are stratified by class and SNR and do not leak."""

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.overlaps import duplicates, overlaps
from rfgrn.errors import InputError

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

    if dataset.tuned:  # a class may have too few recordings for its share to come to one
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
