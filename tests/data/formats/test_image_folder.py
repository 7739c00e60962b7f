import numpy as np
import pytest
from PIL import Image

from rfgrn import InputError, load_dataset
from rfgrn.data.formats import image_folder

PIXELS = np.random.default_rng(0).integers(256, size=(9, 3, 32, 32), dtype=np.uint8)


def write_images(root, images):
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(root / name)
    return root


def test_class_folders_may_be_links_even_with_a_loop(tmp_path):
    store = write_images(tmp_path / "store", {"a/1.png": PIXELS[0, 0], "b/1.png": PIXELS[0, 1]})
    (store / "a" / "again").symlink_to(store / "a")
    (root := tmp_path / "set").mkdir()
    for label, name in (("cat", "a"), ("dog", "b")):
        (root / label).symlink_to(store / name)
    data = load_dataset(root)
    assert (data.labels.tolist(), data.notes) == (["cat", "dog"], ())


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


def test_a_damaged_or_disguised_image_is_named(tmp_path):
    write_images(tmp_path, {"a/1.png": PIXELS[0, 0]})
    (tmp_path / "a" / "2.png").write_bytes(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 32 32\n")
    with pytest.raises(InputError, match=r"2\.png: .*damaged"):
        load_dataset(tmp_path)


def test_screenshots_do_not_make_recordings_a_set_of_images(tmp_path):
    write_images(tmp_path, {"a/1.png": PIXELS[0, 0], "a/2.png": PIXELS[0, 1]})
    (tmp_path / "a" / "key_250k.cu8").write_bytes(PIXELS.tobytes())
    assert not image_folder.recognises(tmp_path, b"")
