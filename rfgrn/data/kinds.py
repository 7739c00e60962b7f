"""The kinds of example, and how each is laid out. `rfgrn.grn.inputs` has how a model treats each."""

from collections.abc import Callable
from typing import NamedTuple

from rfgrn.data.images import check_image_shape, describe_image
from rfgrn.data.rows import Rows
from rfgrn.errors import InputError

MIN_LENGTH, MAX_LENGTH = 32, 1 << 16  # of a frame; a profile needs the first


class Kind(NamedTuple):
    """IQ frames or images. A `shape` is that of one example."""

    noun: str
    check_shape: Callable[[tuple[int, ...], str], None]  # refuses what no model takes, naming its source
    describe: Callable[[tuple[int, ...]], str]
    may_be_zero: bool  # a black image is an image, but a silent frame holds no signal

    @property
    def name(self) -> str:
        """The plural, which other tables use as their key."""
        return f"{self.noun}s"


def _check_frame_shape(shape: tuple[int, ...], source: str) -> None:
    if shape[:-1] != (2,) or not MIN_LENGTH <= shape[-1] <= MAX_LENGTH:
        raise InputError(
            f"{source}: frames have {shape[-1]:,} samples; cut frames of {MIN_LENGTH} to {MAX_LENGTH:,}"
        )


FRAMES = Kind("frame", _check_frame_shape, lambda shape: f"{shape[1]:,} samples", may_be_zero=False)
IMAGES = Kind("image", check_image_shape, describe_image, may_be_zero=True)


def kind_of(shape: tuple[int, ...]) -> Kind:
    """The kind of an example of this shape, in the package's layout."""
    return IMAGES if len(shape) == 3 else FRAMES


def checked_kind(x: Rows, source: str) -> Kind:
    """The kind of the examples `x`, or an error if no model takes their size."""
    kind = kind_of(x.shape[1:])
    kind.check_shape(x.shape[1:], source)
    return kind
