import gzip
import os
import pickle
import shutil
import struct
import tarfile

import numpy as np
import pytest

from rfgrn import InputError, load_dataset
from rfgrn.data.splits import split

PIXELS = np.random.default_rng(0).integers(256, size=(9, 3, 32, 32), dtype=np.uint8)
LABELS = [2, 0, 1, 1, 0, 2, 2, 1, 0]
NAMES = ["cat", "dog", "maple_tree"]


def write_cifar(folder, hundred, binary):
    """Six training images and three test images, in one of the four published layouts."""
    folder.mkdir()
    batches = {"data_batch_1": slice(0, 4), "data_batch_2": slice(4, 6), "test_batch": slice(6, 9)}
    for name, rows in ({"train": slice(0, 6), "test": slice(6, 9)} if hundred else batches).items():
        data, labels = PIXELS[rows].reshape(-1, 3072), LABELS[rows]
        if binary:
            heads = ([19, label] if hundred else [label] for label in labels)
            records = (bytes(head) + row.tobytes() for head, row in zip(heads, data, strict=True))
            (folder / f"{name}.bin").write_bytes(b"".join(records))
        else:
            batch = {b"data": data, b"fine_labels" if hundred else b"labels": labels, b"filenames": [b"a"]}
            (folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    if binary:
        (folder / ("fine_label_names.txt" if hundred else "batches.meta.txt")).write_text("\r\n".join(NAMES))
    else:
        meta = {b"fine_label_names" if hundred else b"label_names": [name.encode() for name in NAMES]}
        (folder / ("meta" if hundred else "batches.meta")).write_bytes(pickle.dumps(meta, protocol=2))
    return folder


def write_idx(path, array):
    content = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_cifar_loads_alike_from_its_folder_and_its_archive(tmp_path, hundred, binary):
    folder = write_cifar(tmp_path / "cifar-100-any", hundred, binary)
    with tarfile.open(tmp_path / "download.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    for data in map(load_dataset, (folder, tmp_path / "download.tar.gz")):
        np.testing.assert_allclose(data.x, PIXELS / 255, rtol=1e-6)
        assert data.labels.tolist() == [NAMES[label] for label in LABELS]
        assert split(data)[1].tolist() == [6, 7, 8]
    alone = load_dataset(next(folder.glob("test*")))
    assert alone.labels.tolist() == NAMES[::-1] and alone.given_test is None


def test_both_cifar_layouts_in_one_folder_load_once_but_two_sets_are_refused(tmp_path):
    folder = write_cifar(tmp_path / "both", False, False)
    shutil.copytree(write_cifar(tmp_path / "binary", False, True), folder, dirs_exist_ok=True)
    assert load_dataset(folder).labels.tolist() == [NAMES[label] for label in LABELS]
    shutil.copytree(write_cifar(tmp_path / "hundred", True, True), folder, dirs_exist_ok=True)
    with pytest.raises(InputError, match="both CIFAR-10 and CIFAR-100"):
        load_dataset(folder)


def test_torchvisions_root_gives_its_one_set_or_names_its_sets(tmp_path):
    write_cifar(tmp_path / "cifar-10-batches-py", False, False)
    assert load_dataset(tmp_path).x.shape == PIXELS.shape
    (raw := tmp_path / "MNIST" / "raw").mkdir(parents=True)
    write_idx(raw / "train-images-idx3-ubyte", PIXELS[:, 0])
    write_idx(raw / "train-labels-idx1-ubyte", np.uint8(LABELS))
    assert load_dataset(raw.parent).y.tolist() == LABELS
    with pytest.raises(InputError, match=r"several sets \(MNIST.raw, cifar-10-batches-py\)"):
        load_dataset(tmp_path)


def test_a_cifar_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({b"data": Trap()}))
    with pytest.raises(InputError, match="may not run code"):
        load_dataset(tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("binary", [False, True])
def test_a_cut_cifar_batch_is_named(tmp_path, binary):
    batch = next(write_cifar(tmp_path / "c", False, binary).glob("data_batch_2*"))
    batch.write_bytes(batch.read_bytes()[:4000])
    with pytest.raises(InputError, match=r"data_batch_2.*download"):
        load_dataset(batch.parent)


def test_the_public_cifar_subset_loads(shared_data):
    data = load_dataset(shared_data / "cifar" / "cifar100.npz")
    assert (data.x.shape, len(data.classes), data.given_test.sum()) == ((12_000, 3, 32, 32), 100, 2000)


def test_missing_cifar_batches_get_a_note(tmp_path):
    ten, hundred = (write_cifar(tmp_path / str(hundred), hundred, True) for hundred in (False, True))
    assert load_dataset(ten).notes == ("The set lacks data_batch_3, data_batch_4, data_batch_5.",)
    assert load_dataset(hundred).notes == load_dataset(ten / "test_batch.bin").notes == ()


@pytest.mark.parametrize("pattern", ["{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte", "X-{}-{}-IDX{}-UBYTE"])
def test_idx_files_load_under_their_usual_names(tmp_path, pattern):
    for part, rows in (("train", slice(0, 6)), ("t10k", slice(6, 9))):
        write_idx(tmp_path / pattern.format(part, "images", 3), PIXELS[rows, 0, :28, :20])
        write_idx(tmp_path / pattern.format(part, "labels", 1), np.uint8(LABELS[rows]))
    data = load_dataset(tmp_path)
    np.testing.assert_allclose(data.x, PIXELS[:, :1, :28, :20] / 255, rtol=1e-6)
    assert data.y.tolist() == LABELS and data.given_test.sum() == 3
    assert len(load_dataset(tmp_path / pattern.format("t10k", "images", 3))) == 3
    (tmp_path / pattern.format("train", "labels", 1)).unlink()
    with pytest.raises(InputError, match=r"lacks the file of .*train-labels"):
        load_dataset(tmp_path)


def test_an_idx_header_cannot_claim_all_memory(tmp_path):
    write_idx(tmp_path / "train-labels-idx1-ubyte", np.uint8(LABELS))
    (tmp_path / "train-images-idx3-ubyte").write_bytes(struct.pack(">2xBB3I", 8, 3, 2**31, 2**31, 2**31))
    with pytest.raises(InputError, match="over the limit"):
        load_dataset(tmp_path)
