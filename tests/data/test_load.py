import pickle
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from rfgrn.data.load import load_dataset
from rfgrn.errors import InputError


@pytest.fixture(params=["pkl", "tar", "npz", "h5"])
def good_file(request, tmp_path, frames, write_2018):
    x = frames(4, 8)
    (tmp_path / "set.pkl").write_bytes(pickle.dumps({("QPSK", 0): x}))
    with tarfile.open(tmp_path / "set.tar", "w:bz2") as archive:
        archive.add(tmp_path / "set.pkl", "set.pkl")
    np.savez(tmp_path / "set.npz", x=x, y=[0, 0, 1, 1])
    write_2018(tmp_path / "set.h5", x, [0, 0, 1, 1])
    return tmp_path / f"set.{request.param}"


def test_files_are_recognised_whatever_their_name(good_file):
    dataset = load_dataset(good_file.rename(good_file.with_name("données.csv")))
    assert (dataset.name, dataset.x.shape) == ("données.csv", (4, 2, 8))


def test_cut_files_are_refused_as_such(good_file, refusal):
    content = good_file.read_bytes()
    for size in np.linspace(10, len(content) - 12, 25, dtype=int):
        good_file.write_bytes(content[:size])
        assert "cut short" in refusal(good_file)


def test_damaged_files_load_or_give_one_line(good_file):
    content, rng = np.fromfile(good_file, np.uint8), np.random.default_rng(0)
    messages = []
    for _ in range(60):
        damaged = content.copy()
        damaged[rng.integers(min(len(content), 1500), size=3)] = rng.integers(256, size=3)
        damaged.tofile(good_file)
        try:
            load_dataset(good_file)
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(good_file.name in message and "\n" not in message for message in messages)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html>\n", "not a known data set"),
        (bytes(4096), "not a known data set"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_foreign_files_are_refused_with_the_cause(tmp_path, refusal, content, cause):
    (tmp_path / "set.pkl").write_bytes(content)
    assert cause in refusal(tmp_path / "set.pkl")


def test_missing_file_and_empty_folder_are_refused(tmp_path, refusal):
    assert "No such file" in refusal(tmp_path / "missing")
    assert "folder" in refusal(tmp_path)


def test_frames_without_signal_are_left_out_with_a_note(tmp_path, frames):
    x = frames(5).astype(float)
    x[0, 0, 0], x[1, 1, 5], x[3] = np.nan, -1e300, 0
    np.savez(tmp_path / "set.npz", x=x, y=["a", "b", "b", "c", "d"], snr=range(5))
    dataset = load_dataset(tmp_path / "set.npz")
    assert (dataset.classes, dataset.y.tolist(), dataset.snr_db.tolist()) == (("b", "d"), [0, 1], [2, 4])
    assert dataset.notes == ("Left out 3 of 5 frames: 2 with NaN or infinite values and 1 all zero.",)


def test_set_with_no_usable_frame_is_refused(tmp_path, refusal):
    np.savez(tmp_path / "set.npz", x=np.zeros((2, 2, 8)), y=[0, 1])
    assert "2 all zero" in refusal(tmp_path / "set.npz")


def test_loading_and_splitting_import_neither_torch_nor_numba():
    code = "import sys, rfgrn.data.load, rfgrn.data.splits; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["set.npz", "noise.cu8"])
def test_info_imports_no_library_that_its_file_does_not_need(tmp_path, frames, name):
    np.savez(tmp_path / "set.npz", x=frames(2), y=[0, 1])
    np.random.default_rng(0).normal(128, 9, 4096).astype("u1").tofile(tmp_path / "noise.cu8")
    code = "import sys; from rfgrn.cli import info; info(standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / name], text=True).split()
    assert "numpy" in modules and not {"h5py", "PIL", "scipy", "torch"} & set(modules)


def test_frames_whose_squares_overflow_or_underflow_are_usable(tmp_path):
    gains = np.float32([1e30, 1e-30, 1e-44, 0, -np.inf])
    np.savez(tmp_path / "set.npz", x=gains[:, None, None] * np.ones((2, 8), "f4"), y=np.arange(5))
    assert load_dataset(tmp_path / "set.npz").classes == ("0", "1", "2")
