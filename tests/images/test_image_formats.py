import gzip
import os
import pickle
import shutil
import struct
import tarfile

import numpy as np
import pytest
from PIL import Image

from rfgrn import InputError, load_dataset
from rfgrn.data.formats import image_folder
from rfgrn.data.images import as_images
from rfgrn.data.load import save_dataset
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


def write_images(root, images):
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(root / name)
    return root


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


def test_class_folders_may_be_links_even_with_a_loop(tmp_path):
    store = write_images(tmp_path / "store", {"a/1.png": PIXELS[0, 0], "b/1.png": PIXELS[0, 1]})
    (store / "a" / "again").symlink_to(store / "a")
    (root := tmp_path / "set").mkdir()
    for label, name in (("cat", "a"), ("dog", "b")):
        (root / label).symlink_to(store / name)
    data = load_dataset(root)
    assert (data.labels.tolist(), data.notes) == (["cat", "dog"], ())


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


def test_the_public_cifar_subset_loads(shared_data):
    data = load_dataset(shared_data / "cifar" / "cifar100.npz")
    assert (data.x.shape, len(data.classes), data.given_test.sum()) == ((12_000, 3, 32, 32), 100, 2000)


def test_every_way_to_hold_pixels_gives_the_same_images():
    expected, last = as_images(PIXELS), PIXELS.transpose(0, 2, 3, 1)
    assert as_images(expected) is expected
    for held in (last, last / 255, last.astype(float), PIXELS.astype(int), PIXELS.astype(">u2") * 257):
        np.testing.assert_array_equal(as_images(held), expected)
    np.testing.assert_array_equal(as_images(PIXELS[:, 0]), expected[:, :1])


@pytest.mark.parametrize("held", [PIXELS / 128 - 1, PIXELS / 2, PIXELS[:, :2], PIXELS * 1j])
def test_pixels_of_unclear_scale_or_layout_are_refused(held):
    with pytest.raises(InputError, match="give"):
        as_images(held)


def test_a_folder_of_mixed_files_gives_what_a_viewer_shows(tmp_path):
    colour, grey = PIXELS[0, :, :16, :24].transpose(1, 2, 0), PIXELS[1, 0, :16, :24]
    turned, exif = Image.fromarray(np.rot90(colour)), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    images = {
        "a/1.PNG": colour,
        "a/2.bmp": grey,
        "a/3.png": grey.astype(np.uint16) * 257,
        "a/4.png": np.ones((16, 24), np.uint16),
        "b/1.png": Image.new("RGBA", (24, 16), (9, 9, 9, 0)),
        "b/2.gif": Image.new("RGB", (24, 16), (255, 0, 0)),
        "b/deeper/3.JPG": Image.new("CMYK", (300, 100), (0, 0, 0, 255)),
        ".thumbnails/1.png": colour,
    }
    write_images(tmp_path, images)
    turned.save(tmp_path / "b" / "turned.png", exif=exif)
    for stray in ("a/Thumbs.db", "a/notes.txt", "a/._1.PNG", "README.txt"):
        (tmp_path / stray).write_bytes(b"x")
    data, first = load_dataset(tmp_path), colour.transpose(2, 0, 1)
    expected = [first, grey, grey, 0, 255, np.array([255, 0, 0])[:, None, None], 0, first]
    assert data.labels.tolist() == list("aaaabbbb")
    for image, pixels in zip(data.x, expected, strict=True):
        np.testing.assert_allclose(255 * image, np.broadcast_to(pixels, (3, 16, 24)), atol=1e-3)
    assert "1 of 8 images to 24 × 16" in data.notes[0] and "1 file(s)" in data.notes[1]


def test_train_and_test_folders_mark_the_split_and_photographs_shrink(tmp_path):
    names = ["Train/Ca\u0301t/1.png", "Train/dog/1.png", "val/cát/1.png", "TEST/cát/1.png"]
    data = load_dataset(write_images(tmp_path, {name: np.zeros((200, 400), np.uint8) for name in names}))
    assert data.x.shape == (4, 1, 64, 128) and len(data.classes) == 2
    assert data.labels[data.given_test].tolist() == ["cát"]


@pytest.mark.parametrize(
    ("names", "tested", "note"),
    [
        ("training_set/a/1 training_set/b/1 test_set/a/2", 1, None),
        ("seg_train/a/1 seg_train/b/1 seg_test/a/2 seg_pred/3", 1, "Left out 1 image(s)"),
        ("train/a/1 train/b/1 val/a/2 test/3 test/4", 1, "Left out 2 image(s)"),
        ("a/1 b/1 loose", 0, "loose.png"),
    ],
)
def test_sides_are_not_classes_and_unused_images_are_counted(tmp_path, names, tested, note):
    data = load_dataset(write_images(tmp_path, {f"{name}.png": PIXELS[0, 0] for name in names.split()}))
    assert data.classes == ("a", "b") and np.count_nonzero(data.given_test) == tested
    assert note in data.notes[0] if note else not data.notes


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("train/steam/1 train/diesel/1 bus/1", "or a class like 'bus'"),
        ("train/a/1 train/b/1 val/images/1", "no test folder of a training class"),
    ],
)
def test_folders_of_unclear_meaning_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(write_images(tmp_path, {f"{name}.png": PIXELS[0, 0] for name in names.split()}))


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_turned_files_set_the_size_as_they_are_shown(tmp_path, suffix):
    shown, exif = PIXELS[0, 0, :16, :24], Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "a").mkdir()
    Image.fromarray(np.rot90(shown)).convert("RGB").save(tmp_path / "a" / f"1.{suffix}", exif=exif)
    np.testing.assert_allclose(255 * load_dataset(tmp_path).x[0, 0], shown, atol=1e-3)


def test_twelve_bits_in_a_sixteen_bit_file_get_a_note(tmp_path):
    data = load_dataset(write_images(tmp_path, {"a/1.png": PIXELS[0, 0].astype(np.uint16) * 16}))
    assert "No pixel is over 16" in data.notes[0]


def test_missing_cifar_batches_get_a_note(tmp_path):
    ten, hundred = (write_cifar(tmp_path / str(hundred), hundred, True) for hundred in (False, True))
    assert load_dataset(ten).notes == ("The set lacks data_batch_3, data_batch_4, data_batch_5.",)
    assert load_dataset(hundred).notes == load_dataset(ten / "test_batch.bin").notes == ()


def test_a_damaged_or_disguised_image_is_named(tmp_path):
    write_images(tmp_path, {"a/1.png": PIXELS[0, 0]})
    (tmp_path / "a" / "2.png").write_bytes(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 32 32\n")
    with pytest.raises(InputError, match=r"2\.png: .*damaged"):
        load_dataset(tmp_path)


def test_screenshots_do_not_make_recordings_a_set_of_images(tmp_path):
    write_images(tmp_path, {"a/1.png": PIXELS[0, 0], "a/2.png": PIXELS[0, 1]})
    (tmp_path / "a" / "key_250k.cu8").write_bytes(PIXELS.tobytes())
    assert not image_folder.recognises(tmp_path, b"")
