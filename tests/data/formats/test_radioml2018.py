import pickle
import tarfile

import h5py
import numpy as np
import pytest

from rfgrn.data.dataset import digests
from rfgrn.data.load import load_dataset
from rfgrn.data.screening import usable
from rfgrn.data.splits import split
from rfgrn.errors import InputError
from rfgrn.radio.names import CLASSES_2018

ROWS = [
    np.array([7, 3, 4, 5, 3, 29, -1, 0]),
    np.array([], int),
    np.arange(30) % 4 == 0,
    slice(None),
    slice(25, 2, -3),
]


@pytest.mark.parametrize(
    "storage", [{}, {"chunks": (4, 16, 2)}, {"compression": "gzip", "chunks": (4, 8, 1)}, {"dtype": ">f8"}]
)
def test_rows_on_disk_index_as_an_array_does(tmp_path, frames, write_2018, on_disk, storage):
    x = frames(30, 16)
    dataset = load_dataset(write_2018(tmp_path / "set", x, np.arange(30) % 24, **storage))
    assert not isinstance(dataset.x, np.ndarray)
    for rows in ROWS:
        assert np.array_equal(pickle.loads(pickle.dumps(dataset.x))[rows], x[rows])
    with pytest.raises(IndexError):
        dataset.x[np.array([30])]


def test_parts_join_in_numeric_order(tmp_path, frames, write_2018, on_disk):
    x = frames(30, 16)
    for part, number in enumerate([1, 2, 10]):
        write_2018(tmp_path / f"part{number}.h5", x[10 * part : 10 * part + 10], np.full(10, number))
    (tmp_path / "classes.txt").write_text("classes = []")
    dataset = load_dataset(tmp_path)
    assert dataset.classes == ("4ASK", "8ASK", "APSK64")
    for rows in ROWS:
        assert np.array_equal(dataset.x[rows], x[rows])


def test_subsets_and_splits_of_frames_on_disk_read_nothing(tmp_path, frames, write_2018, on_disk):
    x = frames(30, 16)
    dataset = load_dataset(write_2018(tmp_path / "set.h5", x, np.arange(30) // 15))
    (tmp_path / "set.h5").rename(tmp_path / "away")
    train, _ = split(dataset)
    subset = dataset.subset(train).subset(np.array([5, 1]))
    (tmp_path / "away").rename(tmp_path / "set.h5")
    assert np.array_equal(subset.x[:], x[train[[5, 1]]])


def test_one_pass_screens_and_hashes_frames_on_disk(tmp_path, frames, write_2018, on_disk):
    x = frames(30, 16)
    x[0, 1, 3], x[1], x[17:] = np.nan, 0, x[2:15]
    y = np.r_[5, 5, np.zeros(28, int)]
    dataset = usable(load_dataset(write_2018(tmp_path / "set.h5", x, y)))
    assert dataset.classes == ("OOK",)
    assert np.array_equal(dataset.x[:], x[2:])
    (tmp_path / "set.h5").unlink()
    assert np.array_equal(digests(usable(dataset)), digests(x[2:]))
    train, test = (set(digests(dataset.subset(rows))) for rows in split(dataset))
    assert test
    assert not train & test


def test_file_cut_while_in_use_is_an_error(tmp_path, frames, write_2018, on_disk):
    path = write_2018(tmp_path / "set.h5", frames(30), np.zeros(30, int))
    dataset = load_dataset(path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"set\.h5: was cut short"):
        dataset.x[:]


def test_archive_is_refused_with_the_command_that_unpacks_it(tmp_path, frames, write_2018, refusal):
    with tarfile.open(tmp_path / "2018.tar.gz", "w:gz") as archive:
        archive.add(write_2018(tmp_path / "set.h5", frames(2), [0, 1]), "GOLD.hdf5")
    assert "tar -xf" in refusal(tmp_path / "2018.tar.gz")


def test_damaged_part_is_named(tmp_path, frames, write_2018, refusal):
    write_2018(tmp_path / "part0.h5", frames(2), [0, 1])
    (tmp_path / "part1.h5").touch()
    assert "part1.h5" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("X", h5py.ExternalLink("other.h5", "X"), "link"),
        ("X", np.ones((2, 16, 3)), "not RadioML 2018's"),
        ("Y", np.eye(11)[:2], "not RadioML 2018's"),
        ("Y", np.zeros((2, 24)), "one-hot"),
        ("Z", np.full((2, 1), np.nan), "SNR"),
        ("Z", None, "without the array 'Z'"),
    ],
)
def test_other_hdf5_files_are_refused_with_the_cause(
    tmp_path, frames, write_2018, refusal, key, value, cause
):
    with h5py.File(write_2018(tmp_path / "set.h5", frames(2), [0, 1]), "a") as file:
        del file[key]
        if value is not None:
            file[key] = value
    assert cause in refusal(tmp_path / "set.h5")


@pytest.mark.parametrize("name", ["radioml_2018_slice.hdf5", "2018_parts"])
def test_real_frames_fit_their_class_names(shared_data, name):
    dataset = load_dataset(shared_data / "radioml" / name)
    assert dataset.classes == CLASSES_2018
    clean = dataset.subset(np.flatnonzero(dataset.snr_db == 30))
    envelope = np.hypot(clean.x[:, 0], clean.x[:, 1])
    ripple = envelope.std(axis=1) / envelope.mean(axis=1)
    assert ripple[np.isin(clean.labels, ["FM", "GMSK"])].max() < 0.15
    assert ripple[clean.labels == "OOK"].min() > 0.5
