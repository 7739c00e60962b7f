import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest

import rfgrn
from rfgrn.data.load import load_dataset, save_dataset
from rfgrn.data.rows import read_ahead
from rfgrn.data.splits import split
from rfgrn.radio.names import CLASSES_2018

LAYOUTS = {
    "plain": lambda x: x,
    "iq last": lambda x: x.transpose(0, 2, 1).copy(),
    "complex": lambda x: x[:, 0] + 1j * x[:, 1],
    "big-endian": lambda x: x.astype(">f8"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_npz_stays_on_disk_and_reads_as_numpy_does(tmp_path, frames, on_disk, layout):
    x, rows = frames(30, 16), np.array([7, 3, 4, 29])
    np.savez(tmp_path / "set.npz", label=np.arange(30) % 2, x=LAYOUTS[layout](x))
    dataset = load_dataset(tmp_path / "set.npz")
    assert not isinstance(dataset.x, np.ndarray)
    assert np.array_equal(dataset.x[rows], x[rows])


@pytest.mark.parametrize(("save", "order"), [(np.savez_compressed, "C"), (np.savez, "F")])
def test_frames_that_do_not_lie_end_to_end_are_read_whole(tmp_path, frames, on_disk, save, order):
    x = frames(30, 16)
    save(tmp_path / "set.npz", x=x.copy(order), label=np.arange(30) % 2)
    assert np.array_equal(load_dataset(tmp_path / "set.npz").x, x)


def test_a_file_replaced_while_in_use_is_an_error(tmp_path, frames, write_2018, on_disk):
    dataset = load_dataset(write_2018(tmp_path / "set.h5", frames(30), np.zeros(30, int)))
    write_2018(tmp_path / "set.h5", frames(40), np.ones(40, int))
    with pytest.raises(rfgrn.InputError, match=r"set\.h5: was changed"):
        dataset.x[:]


def test_only_chunks_that_must_be_read_whole_get_a_note(tmp_path, frames, write_2018, on_disk):
    def noted(**storage):
        path = write_2018(tmp_path / "set.h5", frames(8, 16), np.zeros(8, int), **storage)
        return "h5repack" in load_dataset(path).notes[-1]

    assert not noted() and not noted(chunks=(4, 16, 2))
    assert noted(chunks=(4, 8, 2)) and noted(chunks=(4, 16, 2), compression="lzf")


def test_hdf5_is_written_in_radioml_2018s_layout(tmp_path):
    data = rfgrn.generate_dataset(["QPSK", "OOK"], frames_per_cell=3, snr_db=[0, 10], length=32)
    save_dataset(data, tmp_path / "set.HDF5")
    with h5py.File(tmp_path / "set.HDF5") as file:
        assert np.array_equal(file["X"], data.x.transpose(0, 2, 1))
        assert np.take(CLASSES_2018, file["Y"][:].argmax(1)).tolist() == data.labels.tolist()
        assert file["Z"][:, 0].tolist() == data.snr_db.tolist()
    with pytest.raises(rfgrn.InputError, match="no place for the class WBFM"):
        save_dataset(rfgrn.generate_dataset(["WBFM"], frames_per_cell=1), tmp_path / "other.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["set.HDF5"]


def test_lazy_frames_are_the_eager_ones_in_any_order():
    settings = {"classes": ["BPSK", "WBFM"], "frames_per_cell": 25, "snr_db": 10, "length": 2048}
    eager, lazy = rfgrn.generate_dataset(**settings).x, rfgrn.generate_dataset(**settings, lazy=True).x
    for rows in (slice(20, 45), np.array([49, 0, 17, 17]), slice(0, 0), slice(None)):
        assert np.array_equal(lazy[rows], eager[rows])


@pytest.mark.parametrize("name", ["set.npz", "set.h5"])
def test_a_set_is_generated_and_written_in_a_fraction_of_its_size(tmp_path, name):
    data = rfgrn.generate_dataset(["BPSK"], frames_per_cell=5000, snr_db=10, length=1024, lazy=True)
    tracemalloc.start()
    save_dataset(data, tmp_path / name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / name).stat().st_size / 3


def test_reading_ahead_keeps_the_order_and_stays_a_few_batches_ahead(frames):
    x, asked = frames(100, 4), []
    batches = (asked.append(row) or np.array([row]) for row in range(100))
    for row, batch in enumerate(read_ahead(x, batches)):
        assert np.array_equal(batch, x[[row]]) and len(asked) < row + 20
    assert row == 99


def test_a_large_subset_is_no_copy_and_still_splits_without_leaks(frames, on_disk):
    stream = frames(1, 64 * 101)[0]
    x = np.stack([stream[:, start : start + 128] for start in range(0, 6400, 64)])
    x[90] = x[3]
    whole, rows = rfgrn.Dataset(x, np.arange(100) // 50, ("a", "b")), np.arange(2, 100)
    view = whole.subset(rows)
    assert view.x.source is x and np.array_equal(view.x, x[rows])
    assert all(map(np.array_equal, split(view), split(replace(view, x=x[rows])), strict=True))
