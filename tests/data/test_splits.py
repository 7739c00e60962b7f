import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import ConcatenatedRows
from rfgrn.data.splits import split
from rfgrn.errors import InputError


def labelled(y, x=None, **fields):
    y = np.asarray(y)
    x = np.random.default_rng(0).standard_normal((len(y), 2, 8), np.float32) if x is None else x
    return Dataset(x, y, tuple(map(str, range(y.max() + 1))), **fields)


def grid(n_classes, n_snrs, per_cell, **fields):
    y, snr_db, _ = np.indices((n_classes, n_snrs, per_cell)).reshape(3, -1)
    return labelled(y, snr_db=2.0 * snr_db, **fields)


def test_seed_0_tests_on_the_last_fifth_of_each_cell():
    train, test = split(grid(11, 4, 500))
    rows = np.arange(22_000)
    assert np.array_equal(train, rows[rows % 500 < 400])
    assert np.array_equal(test, rows[rows % 500 >= 400])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_other_seeds_differ_but_keep_bursts_whole_down_to_validation(seed):
    dataset = grid(3, 4, 500)
    train, test = split(dataset, seed=seed)
    fit, validation = (train[rows] for rows in split(dataset.subset(train), test_fraction=0.1, seed=seed))
    assert np.array_equal(test, split(dataset, seed=seed)[1])
    assert not np.array_equal(test, split(dataset)[1])
    for rows, per_cell in ((fit, 360), (validation, 40), (test, 100)):
        assert set(np.bincount(rows // 10)) == {0, 10}
        assert set(np.bincount(rows // 500)) == {per_cell}


@pytest.mark.parametrize("per_cell", [1, 2])
def test_tiny_cells_still_cover_every_class_and_snr(per_cell):
    dataset = grid(24, 5, per_cell)
    _, test = split(dataset)
    assert set(np.bincount(dataset.y[test])) == {per_cell}
    assert np.ptp(np.unique(dataset.snr_db[test], return_counts=True)[1]) <= 1
    assert len(set(dataset.snr_db[test])) == 5


def test_continuous_snr_is_stratified():
    snr_db = np.linspace(-20, 20, 1000)
    _, test = split(labelled(np.zeros(1000, int), snr_db=snr_db))
    assert np.histogram(snr_db[test], 5, (-20, 20))[0].tolist() == [40] * 5


def test_class_with_one_example_or_one_recording_trains():
    y, groups = np.repeat([0, 1, 2], [1, 50, 100]), np.r_[0, np.ones(50, int), 2 + np.arange(100) // 10]
    _, test = split(labelled(y, groups=groups))
    assert y[test].tolist() == [2] * 20


def test_something_is_tested_whenever_it_can_be():
    assert len(split(labelled([0, 0, 1, 1]), test_fraction=0.1)[1]) == 1
    assert len(split(labelled([0, 1]))[1]) == 0


@pytest.mark.parametrize("spans", ["snrs", "classes"])
def test_groups_that_span_cells_give_each_cell_its_share(spans):
    y, snr, k = np.indices((4, 5, 20)).reshape(3, -1)
    _, test = split(grid(4, 5, 20, groups=20 * (y if spans == "snrs" else snr) + k))
    assert np.bincount(test // 20).tolist() == [4] * 20


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2), st.integers(0, 12)), min_size=1, max_size=80),
    st.floats(0.01, 0.99),
    st.integers(0, 9),
)
def test_any_split_is_a_partition_with_whole_groups_and_every_class_in_training(rows, fraction, seed):
    y, snr_db, groups = np.array(rows).T
    train, test = split(labelled(y, snr_db=snr_db, groups=groups), test_fraction=fraction, seed=seed)
    assert sorted([*train, *test]) == list(range(len(y)))
    assert not set(groups[train]) & set(groups[test])
    assert set(y[train]) == set(y)


def test_copies_of_a_frame_stay_on_one_side(frames):
    source = np.random.default_rng(0).integers(200, size=500)
    train, test = split(labelled(source % 2, frames(200)[source]))
    assert not set(source[train]) & set(source[test])
    assert len(test) == pytest.approx(100, abs=10)


def test_given_test_set_is_kept_and_its_copies_leave_training(frames):
    x = frames(5)[[0, 1, 2, 3, 4, 0]]
    train, test = split(labelled([0] * 6, x, given_test=np.arange(6) >= 4))
    assert (train.tolist(), test.tolist()) == ([1, 2, 3], [4, 5])


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("n_bursts", "per_burst"), [(4, 100), (80, 5)])
@pytest.mark.parametrize("seed", [0, 1])
def test_half_overlapping_windows_never_straddle(frames, n_bursts, per_burst, shuffled, seed):
    bursts = frames(n_bursts, 64 * (per_burst + 1))
    x = sliding_window_view(bursts, 128, axis=2)[:, :, ::64].transpose(0, 2, 1, 3).reshape(400, 2, 128)
    x = x / np.abs(x).sum(axis=(1, 2), keepdims=True)
    order = np.random.default_rng(0).permutation(400) if shuffled else np.arange(400)
    train, test = (order[rows] for rows in split(labelled(order // 100, x[order]), seed=seed))
    train_halves, test_halves = (
        {*(rows + rows // per_burst), *(rows + rows // per_burst + 1)} for rows in (train, test)
    )
    assert not train_halves & test_halves
    assert np.bincount(test // 100).tolist() == [20] * 4
    assert len(train) >= (320 if per_burst == 5 else 312)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("hop", [16, 50, 64])
def test_windows_at_any_hop_share_no_long_run_across_the_split(frames, hop, shuffled, on_disk):
    x = sliding_window_view(frames(1, 128 + 799 * hop)[0], 128, axis=1)[:, ::hop].transpose(1, 0, 2)
    order = np.random.default_rng(0).permutation(800) if shuffled else np.arange(800)
    x = x[order] * np.linspace(1, 9, 800, dtype=np.float32)[:, None, None]
    train, test = (
        order[rows] for rows in split(labelled([0] * 800, ConcatenatedRows([x]) if on_disk else x))
    )
    assert 128 - hop * np.abs(train[:, None] - test).min() <= 32
    assert len(test) == 160 and len(train) >= 625


def test_bare_carriers_are_not_taken_for_overlaps(frames):
    assert sum(map(len, split(labelled(np.zeros(500, int), 1 + 0.01 * frames(500))))) == 500


@pytest.mark.parametrize("options", [{"test_fraction": 0}, {"test_fraction": 20}, {"seed": -1}])
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        split(grid(2, 1, 5), **options)
