import numpy as np
import pytest

import rfgrn
from rfgrn.data.dataset import as_examples
from rfgrn.data.sketches import originals, sketches


def resemble(queries, known):
    return originals(queries, known) >= 0


def iq(x):
    return x[:, 0] + 1j * x[:, 1]


COPIES = {
    "a gain for each frame": lambda x: x * np.geomspace(1e-20, 1e20, len(x))[:, None, None],
    "negated": lambda x: -x,
    "float16": lambda x: (x / 128).astype(np.float16),
    "int16": lambda x: (32767 / np.abs(x).max() * x).astype(np.int16),
    "complex, at another phase": lambda x: 0.3 * np.exp(1j) * iq(x),
    "Q first, on the last axis": lambda x: x[:, ::-1].transpose(0, 2, 1),
    "from 0 to 1": lambda x: (x - x.min()) / np.ptp(x),
    "I and Q standardised apart": lambda x: (x - x.mean(2, keepdims=True)) / x.std(2, keepdims=True),
}
REAL = ["rml2016_10a_220.npz", "radioml_2018_slice.hdf5", "2018_parts"]


def int8(x):
    return as_examples(np.rint(127 / np.abs(x).max() * x).astype(np.int8))


@pytest.fixture(scope="module")
def x():
    return rfgrn.generate_dataset(frames_per_cell=30, snr_db=[-10, 10, 30]).x


@pytest.mark.parametrize("copy", COPIES.values(), ids=list(COPIES))
def test_copies_are_recognised_and_no_other_frames(x, copy):
    found = resemble(sketches(as_examples(copy(x))), sketches(x[::2]))
    assert np.array_equal(found, np.arange(len(x)) % 2 == 0)


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize(
    "copy", ["negated", "int16", "complex, at another phase", "I and Q standardised apart"]
)
def test_copies_of_real_frames_are_recognised(shared_data, name, copy):
    x = rfgrn.load_dataset(shared_data / "radioml" / name).x
    found = resemble(sketches(as_examples(COPIES[copy](x))), sketches(x[::2]))
    assert found[::2].mean() > 0.99 and not found[1::2].any()


@pytest.mark.parametrize("name", REAL)
def test_an_int8_copy_of_real_frames_is_recognised_whole(shared_data, name):
    x = rfgrn.load_dataset(shared_data / "radioml" / name).x
    assert resemble(sketches(int8(x)), sketches(x)).all()
    assert not resemble(sketches(int8(x)[1::2]), sketches(x[::2])).any()


def test_shuffled_int8_copies_are_recognised_and_no_other_frames(x):
    order = np.random.default_rng(0).permutation(len(x))
    found = resemble(sketches(int8(x)[order]), sketches(x[::2]))
    assert found[order % 2 == 0].mean() > 0.99 and not found[order % 2 == 1].any()


def test_frames_that_rounding_erases_are_known_by_their_position(x):
    x, training = x.copy(), np.arange(len(x)) % 30 < 24
    x[60:120] /= 100
    found = resemble(sketches(int8(x)), sketches(x[training]))
    assert found[training].all() and not found[150:][~training[150:]].any()


def test_images_are_recognised_in_any_type():
    levels = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
    found = resemble(
        sketches(as_examples((levels / 255).astype(np.float16))), sketches(as_examples(levels[:5]))
    )
    assert np.flatnonzero(found).tolist() == [0, 1, 2, 3, 4]


def test_frames_without_texture_resemble_nothing():
    flat = sketches(np.ones((2, 2, 32), np.float32))
    assert not resemble(flat, flat).any()


def test_the_definition_never_changes():
    frame = (np.arange(64, dtype=np.float32) ** 3 % 97).reshape(1, 2, 32)
    assert sketches(frame).tobytes().hex() == "426b286100741d6bedd097e8b539d854"
