import numpy as np
import pytest

import rfgrn
from rfgrn import InputError
from rfgrn.data.images import as_images

PIXELS = np.random.default_rng(0).integers(256, size=(9, 3, 32, 32), dtype=np.uint8)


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


def test_sixteen_bits_of_doubtful_scale_are_refused():
    with pytest.raises(rfgrn.InputError, match="none is over 255"):
        as_images(np.full((1, 8, 8), 200, np.uint16))
