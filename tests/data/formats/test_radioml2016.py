import os
import pickle
import tarfile
from itertools import product

import numpy as np
import pytest

from rfgrn.data.load import load_dataset


@pytest.fixture
def cells(frames):
    return {("QPSK", 2): frames(3), ("16QAM", 2): frames(1), ("QPSK", -4): frames(2)}


def python2_pickle(cells):
    """Protocol 0 as Python 2 wrote it."""
    text = "(dp1\n"
    for (name, snr_db), x in cells.items():
        data = "".join(f"\\x{byte:02x}" for byte in x.tobytes())
        text += (
            f"(S'{name}'\nI{snr_db}\ntcnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR"
            f"(I1\n(I{len(x)}\nI2\nI128\ntcnumpy\ndtype\n(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntb"
            f"I00\nS'{data}'\ntbs"
        )
    return (text + ".").encode()


def assert_holds(dataset, cells):
    assert dataset.classes == ("QAM16", "QPSK")
    assert dataset.y.tolist() == [0, 1, 1, 1, 1, 1]
    assert dataset.snr_db.tolist() == [2, -4, -4, 2, 2, 2]
    assert np.array_equal(dataset.x, np.concatenate([cells["16QAM", 2], cells["QPSK", -4], cells["QPSK", 2]]))


def test_python2_pickle_loads_as_pickle_itself_reads_it(tmp_path, cells):
    (tmp_path / "set").write_bytes(python2_pickle(cells))
    assert_holds(load_dataset(tmp_path / "set"), pickle.loads(python2_pickle(cells), encoding="latin1"))


def test_large_python2_cells_load(tmp_path, frames):
    x = frames(200)
    (tmp_path / "set").write_bytes(python2_pickle({("QPSK", 0): x}))
    assert np.array_equal(load_dataset(tmp_path / "set").x, x)


@pytest.mark.parametrize(("protocol", "name_type"), list(product(range(6), [str, np.str_, str.encode])))
def test_every_protocol_key_type_and_memory_layout_gives_the_same_set(tmp_path, cells, protocol, name_type):
    layouts = [np.asfortranarray, lambda x: x.astype(">f8"), np.asarray]
    saved = {
        (name_type(name), np.int64(snr_db)): layout(x)
        for layout, ((name, snr_db), x) in zip(layouts, cells.items(), strict=True)
    }
    (tmp_path / "set.dat").write_bytes(pickle.dumps(saved, protocol))
    assert_holds(load_dataset(tmp_path / "set.dat"), cells)


@pytest.mark.parametrize("compression", ["", "bz2", "gz", "xz"])
def test_pickle_is_found_in_its_tar(tmp_path, cells, compression):
    (tmp_path / "LICENSE.TXT").write_text("creative commons\n")
    (tmp_path / "set.pkl").write_bytes(python2_pickle(cells))
    with tarfile.open(tmp_path / "download", f"w:{compression}") as archive:
        archive.add(tmp_path / "LICENSE.TXT")
        archive.add(tmp_path / "set.pkl")
    assert_holds(load_dataset(tmp_path / "download"), cells)


def test_tar_of_two_sets_is_refused(tmp_path, cells, refusal):
    (tmp_path / "set.pkl").write_bytes(pickle.dumps(cells))
    with tarfile.open(tmp_path / "two.tar", "w") as archive:
        for name in "ab":
            archive.add(tmp_path / "set.pkl", name)
    assert "several pickles" in refusal(tmp_path / "two.tar")


def test_only_the_2016_layout_is_warned_about_its_snr_labels(tmp_path, frames):
    for top_db in (18, 20):
        cells = {("BPSK", snr_db): frames(1) for snr_db in range(-20, top_db + 1, 2)}
        (tmp_path / str(top_db)).write_bytes(pickle.dumps(cells))
    assert "not true dB" in load_dataset(tmp_path / "18").notes[0]
    rml22 = load_dataset(tmp_path / "20")
    assert (rml22.description, rml22.notes) == ("RML22 layout", ())


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_code_in_a_pickle_is_not_run(tmp_path, refusal, protocol):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in (Payload(), {("QPSK", 0): Payload()}):
        (tmp_path / "bad.pkl").write_bytes(pickle.dumps(content, protocol))
        assert "may not run code" in refusal(tmp_path / "bad.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([1, 2], "not RadioML's dict"),
        ({}, "not RadioML's dict"),
        ({"data": np.ones(3)}, "not RadioML's dict"),
        ({("QPSK", 0): "text"}, "not RadioML's dict"),
        ({("QPSK", 0): np.ones((1, 2, 8), object)}, "Python objects"),
        ({("QPSK", 0): np.ones(2, [("i", "f4"), ("q", "O")])}, "Python objects"),
        ({("QPSK", 0): np.ones((1, 3, 8))}, "shape (1, 3, 8)"),
        ({("QPSK", 0): np.ones((1, 2, 8)), ("QPSK", 2): np.ones((1, 2, 9))}, "several lengths"),
        ({("QPSK", 0): np.ones((0, 2, 8))}, "no frames"),
        ({("QPSK", np.nan): np.ones((1, 2, 8))}, "SNR"),
    ],
)
def test_foreign_pickles_are_refused_with_the_cause(tmp_path, refusal, content, cause):
    (tmp_path / "other.pkl").write_bytes(pickle.dumps(content))
    assert cause in refusal(tmp_path / "other.pkl")


def test_windows_line_endings_are_named_as_the_cause(tmp_path, cells, refusal):
    (tmp_path / "crlf.pkl").write_bytes(python2_pickle(cells).replace(b"\n", b"\r\n"))
    assert "line endings" in refusal(tmp_path / "crlf.pkl")


@pytest.mark.parametrize(
    "content",
    [
        b"\x80\x04}r\xff\xff\xff\x7f.",  # memo index 2**31
        b"\x80\x05\x96" + (2**34).to_bytes(8, "little"),  # a 16 GiB bytearray
        b"\x80\x04})" + b"2\x86" * 64 + b"Ns.",  # a key whose hash takes 2**64 steps
    ],
)
def test_tiny_pickles_cannot_claim_huge_memory_or_time(tmp_path, refusal, content):
    (tmp_path / "tiny.pkl").write_bytes(content)
    assert refusal(tmp_path / "tiny.pkl")
