import h5py
import numpy as np
import pytest

from rfgrn import InputError
from rfgrn.data.load import load_dataset
from rfgrn.data.splits import split

CODES, NUMBERS = [0, 1, 61, 32, 23, 54], [0, 6, 12, 16, 19, 25]
NAMES = ["BPSK", "QAM4", "QAM256", "16FSK", "PAM16", "PM"]


def write_side(root, side, x, *, mat=False):
    folder = root / side.title()
    folder.mkdir()
    np.savetxt(folder / f"{side}_snr.csv", np.arange(6) * 2 - 4, "%d")
    if mat:
        np.savetxt(folder / f"{side}_labels1.csv", NUMBERS, "%d")
        with h5py.File(folder / f"{side}.mat", "w", userblock_size=512) as file:
            file.create_dataset("data_save", data=x.T.astype(float), compression="gzip")
    else:
        np.savetxt(folder / f"{side}_labels.csv", CODES, "%d")
        rows = (",".join(f"{i:.9g}{q:+.9g}i" for i, q in frame.T) for frame in x)
        (folder / f"{side}_data.csv").write_text("\n".join(rows) + "\n")
    return folder


@pytest.mark.parametrize("mat", [False, True])
def test_both_variants_load_and_keep_their_test_set(tmp_path, frames, mat):
    x = frames(12, 100)
    write_side(tmp_path, "train", x[:6], mat=mat)
    write_side(tmp_path, "test", x[6:], mat=mat)
    dataset = load_dataset(tmp_path)
    assert np.array_equal(dataset.x, x)
    assert dataset.labels.tolist() == NAMES * 2
    assert dataset.snr_db.tolist() == [-4, -2, 0, 2, 4, 6] * 2
    assert [rows.tolist() for rows in split(dataset, seed=3)] == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]


def test_one_side_loads_from_its_folder_or_its_file(tmp_path, frames):
    x = frames(6, 8)
    folder = write_side(tmp_path, "test", x)
    for path in (folder, folder / "test_data.csv"):
        assert np.array_equal(load_dataset(path).x, x)


def test_all_26_classes_stay_distinct(tmp_path, frames):
    folder = write_side(tmp_path, "test", frames(26, 8), mat=True)
    for name in ("labels1", "snr"):
        np.savetxt(folder / f"test_{name}.csv", np.arange(26))
    assert len(load_dataset(folder).classes) == 26


def test_spreadsheet_habits_change_nothing(tmp_path, frames):
    x = frames(6, 8)
    folder = write_side(tmp_path, "train", x)
    for file in folder.iterdir():
        rows = (",".join(f'"{cell}"' for cell in row.split(",")) + ",," for row in file.read_text().split())
        file.write_bytes("\r\n\r\n".join(rows).encode("utf-8-sig"))
    assert np.array_equal(load_dataset(folder).x, x)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("data", lambda text: text[: text.rindex(",")], "cannot read rows 1 to 6"),
        ("data", lambda text: text[: text.rindex(",") + 5], "cut short"),
        ("data", lambda text: text[: text.index("\n")], "1 frames for 6 labels"),
        ("data", lambda text: text * 2, "12 frames for 6 labels"),
        ("data", lambda text: "1,2,3,4\n" * 6, "real numbers only"),
        ("data", lambda text: text.replace(",", " "), "comma-separated"),
        ("labels", lambda text: "0\n" + text, "header"),
        ("labels", lambda text: text.replace("61", "7"), "row 3 has 7"),
        ("snr", lambda text: text + "8\n", "6 frames for 7"),
        ("snr", lambda text: "", "is empty"),
    ],
)
def test_files_that_do_not_fit_are_named(tmp_path, frames, refusal, name, change, cause):
    file = write_side(tmp_path, "train", frames(6, 8)) / f"train_{name}.csv"
    file.write_text(change(file.read_text()))
    assert file.name in refusal(tmp_path)
    assert cause in refusal(tmp_path)


def test_matlab_spellings_of_cells_are_read(tmp_path, frames):
    file = write_side(tmp_path, "train", frames(6, 2)) / "train_data.csv"
    file.write_text("NaN+NaNi,1\nInf-2i,1\n" + "3, 1 - 2e-1i\n" * 4)
    dataset = load_dataset(tmp_path)
    assert np.allclose(dataset.x, [[[3, 1], [0, -0.2]]] * 4)
    assert "2 with NaN" in dataset.notes[0]


def test_missing_labels_are_named(tmp_path, frames, refusal):
    (write_side(tmp_path, "train", frames(6, 8)) / "train_labels.csv").unlink()
    assert "no train_labels.csv" in refusal(tmp_path)


def saved_as(folder, separator=",", top="", header=False, index=False, decimal="."):
    """Three frames of two samples, as pandas or a spreadsheet saves them."""
    tables = {
        "data": [["(0.5+1j)", "2-0.25j"], ["3+4j", "5+6j"], ["7+8j", "9+1j"]],
        "labels": [["0"], ["10"], ["54"]],
        "snr": [["0"], ["2.5"], ["-4"]],
    }
    for name, rows in tables.items():
        rows = [[str(number)] * index + row for number, row in enumerate(rows)]
        rows = [[""] * index + list(map(str, range(len(rows[0]) - index)))] * header + rows
        lines = (separator.join(cell.replace(".", decimal) for cell in row) for row in rows)
        (folder / f"train_{name}.csv").write_text(top + "\n\n".join(lines), encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    "form",
    [
        {"header": True},
        {"header": True, "index": True},
        {"index": True},
        {"separator": "\t", "header": True, "index": True},
        {"separator": ";", "decimal": ",", "header": True, "index": True},
        {"separator": ";", "top": "\ufeffsep=;\nHisarMod 2019.1;;\n;;\n"},
        {"separator": ";", "decimal": ","},
        {"top": "2019 training set\n"},
    ],
)
def test_headers_row_numbers_and_other_separators_change_nothing(form, tmp_path):
    data = load_dataset(saved_as(tmp_path, **form))
    assert (data.labels.tolist(), data.snr_db.tolist()) == (["BPSK", "QPSK", "PM"], [0, 2.5, -4])
    assert data.x[::2].tolist() == [[[0.5, 2], [1, -0.25]], [[7, 9], [8, 1]]]


def test_a_missing_frame_is_not_taken_for_a_header(tmp_path):
    frames = saved_as(tmp_path) / "train_data.csv"
    frames.write_text(frames.read_text().rpartition("\n")[0])
    with pytest.raises(InputError, match="2 frames for 3 labels"):
        load_dataset(tmp_path)
