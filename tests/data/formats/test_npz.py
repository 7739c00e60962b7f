from dataclasses import fields

import numpy as np
import pytest

import rfgrn
from rfgrn.data.dataset import Dataset
from rfgrn.data.load import load_dataset, save_dataset
from rfgrn.data.splits import split


@pytest.mark.parametrize(
    ("arrays", "names"),
    [
        ({"label": ["qpsk", "16QAM", "QAM16"]}, ["QPSK", "QAM16", "QAM16"]),
        ({"Labels": [b"b", b"a", b"b"]}, ["b", "a", "b"]),
        ({"y": [10, -1, 2]}, ["10", "-1", "2"]),
        ({"y": [[2.0], [0.0], [2.0]], "classes": ["c", "unused", "4PAM"]}, ["PAM4", "c", "PAM4"]),
        ({"Y": np.eye(2)[[1, 0, 1]], "class_names": ["a", "b"]}, ["b", "a", "b"]),
    ],
)
def test_labels_may_be_names_numbers_or_one_hot(tmp_path, frames, arrays, names):
    np.savez_compressed(tmp_path / "set.npz", X=frames(3), **arrays)
    dataset = load_dataset(tmp_path / "set.npz")
    assert dataset.labels.tolist() == names
    assert sorted(dataset.classes) == sorted(set(names))
    assert dataset.snr_db is None


def test_groups_may_be_names(tmp_path, frames):
    np.savez(tmp_path / "set.npz", x=frames(3), y=[0, 0, 0], recording=["b.cu8", "a.cu8", "b.cu8"])
    assert load_dataset(tmp_path / "set.npz").groups.tolist() == [1, 0, 1]


def test_saving_round_trips_every_field_to_the_same_bytes(tmp_path, frames):
    saved = Dataset(
        frames(3),
        np.array([1, 0, 1]),
        ("zé", "BPSK"),
        snr_db=np.array([0.1, 2, -3]),
        groups=np.array([7, 7, 40]),
        name="set",
        description="Three frames",
        notes=("One.", "Two."),
        given_test=np.array([False, False, True]),
    )
    save_dataset(saved, tmp_path / "set")
    loaded = load_dataset(tmp_path / "set")
    for field in fields(Dataset):
        assert np.array_equal(getattr(loaded, field.name), getattr(saved, field.name)), field.name
    assert np.array_equal(np.load(tmp_path / "set")["x"], saved.x)
    save_dataset(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "set").read_bytes()


def test_version_1_files_keep_loading(tmp_path, frames):
    arrays = {"y": [1], "classes": ["a", "b"], "snr_db": [3.0], "groups": [4], "given_test": [True]}
    np.savez(tmp_path / "v1.npz", x=frames(1), description="d", notes=["n"], rfgrn_version=1, **arrays)
    old = load_dataset(tmp_path / "v1.npz")
    assert (*old.labels, *old.snr_db, *old.groups, *old.given_test) == ("b", 3, 4, True)
    assert (old.description, old.notes) == ("d", ("n",))


def test_frames_on_disk_are_saved(tmp_path, frames, write_2018, on_disk):
    x = frames(4)
    dataset = load_dataset(write_2018(tmp_path / "set.h5", x, [0, 1, 2, 3]))
    save_dataset(dataset.subset(np.array([3, 1])), tmp_path / "part.npz")
    assert np.array_equal(load_dataset(tmp_path / "part.npz").x[:], x[[3, 1]])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, "no array of labels"),
        ({"y": np.array(["a", "b"], object)}, "could run code"),
        ({"y": [0, 1, 2]}, "for 2 frames"),
        ({"y": [0.5, 1]}, "whole numbers"),
        ({"y": [np.nan, 1]}, "whole numbers"),
        ({"y": [1, 2], "classes": ["a", "b"]}, "from 0"),
        ({"y": [0, 1], "snr": [0, np.nan]}, "SNR"),
        ({"y": [0, 1], "rfgrn_version": 2}, "newer rfgrn"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(tmp_path, frames, refusal, arrays, cause):
    np.savez(tmp_path / "set.npz", x=frames(2), **arrays)
    assert cause in refusal(tmp_path / "set.npz")


def test_real_2016_frames_load(shared_data):
    path = shared_data / "radioml/rml2016_10a_220.npz"
    dataset, arrays = load_dataset(path), np.load(path)
    for ours, key in ((dataset.x, "x"), (dataset.labels, "label"), (dataset.snr_db, "snr")):
        assert np.array_equal(ours, arrays[key])


PIXELS = np.random.default_rng(0).integers(256, size=(9, 3, 32, 32), dtype=np.uint8)
LABELS = [2, 0, 1, 1, 0, 2, 2, 1, 0]
NAMES = ["cat", "dog", "maple_tree"]


def test_an_npz_with_two_parts_keeps_its_split_and_saves_again(tmp_path):
    last, y = PIXELS.transpose(0, 2, 3, 1).copy(), np.array(LABELS)[:, None]
    last[0] = 0  # black, not missing
    np.savez(
        tmp_path / "a.npz", x_train=last[:6], y_train=y[:6], x_test=last[6:], y_test=y[6:], classes=NAMES
    )
    save_dataset(load_dataset(tmp_path / "a.npz"), tmp_path / "b.npz")
    data = load_dataset(tmp_path / "b.npz")
    np.testing.assert_allclose(data.x, last.transpose(0, 3, 1, 2) / 255, rtol=1e-6)
    assert split(data)[1].tolist() == [6, 7, 8] and data.labels[0] == "maple_tree"


def test_parts_of_different_depths_are_refused(tmp_path):
    x, y = np.full((4, 8, 8), 200, np.uint8), np.arange(4) % 2
    np.savez(tmp_path / "set.npz", x_train=x, y_train=y, x_test=x.astype(np.uint16) * 257, y_test=y)
    with pytest.raises(rfgrn.InputError, match="differ in the size or type"):
        rfgrn.load_dataset(tmp_path / "set.npz")
