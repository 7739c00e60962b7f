from dataclasses import replace

import numpy as np
import pytest

import rfgrn
from rfgrn.data.dataset import digests
from rfgrn.data.images import as_images
from rfgrn.grn.recipe import IMAGE_RECIPES


def test_fit_leaves_out_a_marked_test_set(patterns):
    images, labels = patterns(0, count=10)
    classes, y = np.unique(labels, return_inverse=True)
    data = rfgrn.Dataset(as_images(images), y, tuple(classes.tolist()), given_test=np.arange(30) >= 24)
    recipe = replace(IMAGE_RECIPES["default"].baseline(), epochs=1, min_steps=2, attack_weight=0)
    seen = rfgrn.GRN(recipe, device="cpu").fit(data).model_.seen
    assert np.array_equal(np.isin(digests(data), seen), ~data.given_test)


def test_sixteen_bits_of_doubtful_scale_are_refused():
    with pytest.raises(rfgrn.InputError, match="none is over 255"):
        as_images(np.full((1, 8, 8), 200, np.uint16))


def test_parts_of_different_depths_are_refused(tmp_path):
    x, y = np.full((4, 8, 8), 200, np.uint8), np.arange(4) % 2
    np.savez(tmp_path / "set.npz", x_train=x, y_train=y, x_test=x.astype(np.uint16) * 257, y_test=y)
    with pytest.raises(rfgrn.InputError, match="differ in the size or type"):
        rfgrn.load_dataset(tmp_path / "set.npz")
