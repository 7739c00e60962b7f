"""The kinds of example, and how each is laid out. `rfgrn.grn.inputs` has how a model treats each."""

from collections.abc import Callable
from dataclasses import dataclass

from rfgrn.data.images import check_image_shape, describe_image
from rfgrn.data.rows import Rows
from rfgrn.errors import InputError

MIN_LENGTH, MAX_LENGTH = 32, 1 << 16  # of a frame; a profile needs the first


@dataclass(frozen=True, eq=False)
class Kind:
    """`FRAMES`, `TUNED` or `IMAGES`. A `shape` is that of one example.

    Attributes
    ----------
    constant : str
        Its name in this module.
    noun : str
        What one example is called. The two kinds of IQ frame share it, and so their networks and attacks.
    title : str
        What a message calls the examples, to tell them from both other kinds.
    check_shape : callable
        It refuses what no model takes, naming its source.
    may_be_zero : bool
        A black image is an image, but a silent frame holds no signal.
    has_symbol_length : bool
        The digital classes of a data set share one number of samples a symbol.
    padded : bool
        Zeros follow a short signal, and are no part of it.
    scarce : bool
        A class may have only a few recordings, which training stretches with variants of each.
    """

    constant: str
    noun: str
    title: str
    check_shape: Callable[[tuple[int, ...], str], None]
    describe: Callable[[tuple[int, ...]], str]
    may_be_zero: bool = False
    has_symbol_length: bool = False
    padded: bool = False
    scarce: bool = False

    @property
    def name(self) -> str:
        """The plural of `noun`, which other tables use as their key."""
        return f"{self.noun}s"

    @property
    def is_iq(self) -> bool:
        """Whether the examples are frames of either kind."""
        return self is not IMAGES

    def __reduce__(self) -> str:
        """Kinds are compared by identity, so a copied or pickled model must get the same one."""
        return self.constant


def _check_frame_shape(shape: tuple[int, ...], source: str) -> None:
    if shape[:-1] != (2,) or not MIN_LENGTH <= shape[-1] <= MAX_LENGTH:
        raise InputError(
            f"{source}: frames have {shape[-1]:,} samples; cut frames of {MIN_LENGTH} to {MAX_LENGTH:,}"
        )


def _describe_frame(shape: tuple[int, ...]) -> str:
    return f"{shape[1]:,} samples"


FRAMES = Kind(
    "FRAMES", "frame", "ready-cut frames", _check_frame_shape, _describe_frame, has_symbol_length=True
)
# Signals as `rfgrn.radio.tuning.cut_frames` cuts them by default: resampled by bandwidth, not by symbol rate.
TUNED = Kind("TUNED", "frame", "recordings", _check_frame_shape, _describe_frame, padded=True, scarce=True)
IMAGES = Kind("IMAGES", "image", "images", check_image_shape, describe_image, may_be_zero=True)


def kind_of(shape: tuple[int, ...], *, tuned: bool = False) -> Kind:
    """The kind of an example of this shape, in the package's layout. No shape shows that it is `tuned`."""
    if len(shape) == 3:
        return IMAGES
    return TUNED if tuned else FRAMES


def checked_kind(x: Rows, source: str) -> Kind:
    """The kind of the examples `x`, or an error if no model takes their size."""
    kind = kind_of(x.shape[1:])
    kind.check_shape(x.shape[1:], source)
    return kind
