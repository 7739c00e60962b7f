"""Whatever is done to a file, it gives a sound result or is refused in one line."""

import errno
import gzip
import pickle
import sys

import numpy as np
import pytest

from rfgrn.data.reading.checks import naming
from rfgrn.errors import InputError
from tools.fuzzing import readers
from tools.fuzzing.mutations import mutated, with_odd_values
from tools.fuzzing.targets import targets
from tools.fuzzing.writers import idx_header, npy_bytes, tar_bytes, write_folder, zip_bytes

ROUNDS = 25


@pytest.mark.parametrize("name", targets())
def test_mutated_bytes_give_a_result_or_an_input_error(name, tmp_path):
    target, rng = targets()[name], np.random.default_rng(0)
    assert target.refusal(tmp_path, target.seed) is None
    for _ in range(ROUNDS):
        target.refusal(tmp_path, mutated(target.seed, rng))


@pytest.mark.parametrize("name", ["sigmf-meta", "sigmf-collection", "sidecar-json", "model-description"])
def test_odd_values_in_any_field_give_a_result_or_a_message_that_names_the_cause(name, tmp_path):
    target = targets()[name]
    errors = [target.refusal(tmp_path, text) for text in with_odd_values(target.seed)]
    assert None in errors and any(errors)
    assert not [error for error in errors if "cut short or damaged" in str(error)]


def refusal(read, folder, files):
    write_folder(folder, files)
    return str(readers.refusal(read, folder / next(iter(files))))


@pytest.mark.parametrize("shape", [(2, 0, 8), (2, 8, 0), (2, 1, 0, 0)])
def test_images_without_pixels_are_refused(shape, tmp_path):
    files = {
        "a-images-idx3-ubyte": idx_header(2, *shape[-2:]),
        "a-labels-idx1-ubyte": idx_header(2) + b"\0\1",
    }
    arrays = {"x.npy": npy_bytes(np.zeros(shape)), "y.npy": npy_bytes([0, 1])}
    assert "of shape" in refusal(readers.data_set, tmp_path, files)
    assert "have shape" in refusal(readers.data_set, tmp_path, {"a.npz": zip_bytes(arrays)})


def test_a_gzip_checksum_is_tested_though_the_data_end_before_it(tmp_path):
    def spoilt(content):
        packed = gzip.compress(content)
        return packed[:-8] + bytes(4) + packed[-4:]

    idx, cells = targets()["idx"], pickle.dumps({("QPSK", 0): np.ones((1, 2, 8))})
    tar = tar_bytes({"a.pkl": cells}) + bytes(2**16)
    assert "CRC" in refusal(readers.data_set, tmp_path, {"a.tar.gz": spoilt(tar)})
    assert "CRC" in refusal(readers.data_set, tmp_path, {f"{idx.name}.gz": spoilt(idx.seed)} | idx.beside)


def test_an_idx_file_with_more_than_its_header_states_is_not_misread(tmp_path):
    idx = targets()["idx"]
    assert "header states" in str(idx.refusal(tmp_path, idx.seed + bytes(16)))


def test_a_damaged_tar_header_is_not_taken_for_the_end(tmp_path):
    pair = targets()["sigmf-meta"].beside
    tar = tar_bytes(pair | {f"b/{name}": content for name, content in pair.items()})
    assert "bad header" in refusal(readers.capture, tmp_path, {"a.sigmf": tar.replace(b"b/a.", b"c/a.", 1)})


@pytest.mark.parametrize("name", ["BZh", "PK\x03\x04"])
def test_a_tar_is_not_known_by_its_first_name(name, tmp_path):
    write_folder(tmp_path, {"a.sigmf": tar_bytes({name: b""} | targets()["sigmf-meta"].beside)})
    assert readers.refusal(readers.capture, tmp_path / "a.sigmf") is None


def test_deep_metadata_beside_a_capture_does_not_stop_a_folder_from_being_listed(tmp_path):
    files = {"a.sigmf-meta": b"[" * 10**5, "a.cf32": targets()["raw"].seed}
    assert "nested past" in refusal(readers.capture, tmp_path, files)


@pytest.mark.parametrize("key", [tuple(range(65)), 2**64])
def test_a_pickle_of_keys_that_are_slow_to_hash_is_refused(key, tmp_path):
    assert "long tuples or numbers" in refusal(readers.data_set, tmp_path, {"a.pkl": pickle.dumps({key: 0})})


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO, errno.EMFILE, errno.ELOOP, errno.ENAMETOOLONG])
def test_a_fault_of_the_system_is_not_blamed_on_the_file(code):
    with pytest.raises(InputError, match=r"^a: [^()]*; check the path"), naming("a"):
        raise OSError(code, "")


def test_a_message_names_its_file_once():
    with pytest.raises(InputError, match=r"^set/a: is odd$"), naming("set/a"), naming("a"):
        raise InputError("is odd")


@pytest.mark.parametrize(
    ("source", "error"), [("import absent_library", ImportError), ("int('binary mismatch')", ValueError)]
)
def test_a_missing_or_broken_library_is_not_blamed_on_the_file(source, error, tmp_path, monkeypatch):
    write_folder(tmp_path, {"h5py.py": source.encode(), "a.h5": targets()["radioml2018"].seed})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "h5py")
    with pytest.raises(error) as raised:
        readers.data_set(tmp_path / "a.h5")
    assert raised.type is not InputError
