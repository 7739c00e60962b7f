import numpy as np
import pytest

from rfgrn.data.dataset import as_frames, digests
from rfgrn.errors import InputError


def test_every_accepted_layout_gives_the_same_frames(frames):
    x = frames(3, 5)
    iq = x[:, 0] + 1j * x[:, 1]
    for layout in (x.tolist(), x.transpose(0, 2, 1), iq, np.asfortranarray(iq), iq.astype(">c16")):
        assert np.array_equal(as_frames(layout), x)
        assert as_frames(layout).dtype == np.float32
    assert as_frames(x) is x


@pytest.mark.parametrize(
    "array",
    [
        np.ones((3, 8)),
        np.ones(8, complex),
        np.ones((3, 2, 8), complex),
        np.ones((3, 4, 8)),
        np.ones((3, 2, 0)),
        np.ones((3, 2, 8), np.uint8),
        [[1j, 2], [3]],
        "text",
    ],
)
def test_other_arrays_are_refused(array):
    with pytest.raises(InputError, match="frames"):
        as_frames(array)


def test_digest_definition_never_changes():
    # printf '\x00\x00\x80\x3f\x00\x00\x00\x40' | sha256sum
    assert digests(np.array([[[1.0], [2.0]]])).tobytes().hex() == "b9c80b5adeca4507"


def test_digest_depends_on_the_frame_alone_and_on_all_of_it(frames):
    x = frames(5000)  # several chunks
    order = np.random.default_rng(0).permutation(len(x))
    assert np.array_equal(digests(np.asfortranarray(x[order])), digests(x)[order])
    nudged = x.copy()
    nudged[:, 1, -1] = np.nextafter(x[:, 1, -1], np.float32(np.inf))
    assert len({*digests(x), *digests(nudged)}) == 2 * len(x)
    assert digests(x[:0]).shape == (0,)
