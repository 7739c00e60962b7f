"""The labelled-vector data set that everything downstream consumes."""

from dataclasses import dataclass, replace
from hashlib import sha256
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rfgrn.data.images import as_images, looks_like_images
from rfgrn.data.kinds import Kind, kind_of
from rfgrn.data.rows import Rows, RowSubset, chunks, select
from rfgrn.errors import InputError
from rfgrn.radio.box import Box

SAMPLES_PER_SYMBOL = (1, 1000)  # fewest and most
UNNAMED = "arrays"  # the name of a data set that comes from no file


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A recorded transmission, tuned, and long enough to measure its symbol rate and pulse widths."""

    samples: np.ndarray
    box: Box  # where it lies in `samples`
    rate_hz: float | None  # of `samples`
    recording: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled examples.

    Attributes
    ----------
    x : Rows of shape (n, 2, length) or (n, channels, height, width)
        IQ frames, I then Q, or images with pixels from 0 to 1. ``x[:]`` is always an array.
    y : ndarray of shape (n,)
        Indices into `classes`.
    classes : tuple of str
    snr_db : ndarray of shape (n,), optional
        The SNR label of each frame.
    groups : ndarray of shape (n,), optional
        Frames with the same number share samples or a recording, and are never split apart.
    name : str
        The file's name, without its folder.
    description : str
        What kind of set this is, such as "RadioML 2016 layout".
    notes : tuple of str
        What a reader of results should know, such as frames that were left out.
    given_test : ndarray of shape (n,), optional
        True for the frames that the set's authors hold out for testing.
    tuned : bool
        The frames are as `rfgrn.radio.tuning.cut_frames` cuts them at its default step, with zeros after
        a short one.
    own_snr_db : ndarray of shape (n,), optional
        For recordings: the in-band SNR that was measured for each frame's transmission.
    samples_per_symbol : float, optional
        That of the digital classes, if it is stated. A model resamples the signals of a capture to it.
    excerpts : ndarray of shape (n,), optional
        For recordings: the `Excerpt` of each frame's transmission, or None. A saved data set has none.

    Examples
    --------
    >>> data = Dataset(np.ones((3, 2, 128), np.float32), np.array([0, 1, 1]), ("BPSK", "QPSK"))
    >>> len(data), data.subset(np.array([0, 2])).labels.tolist()
    (3, ['BPSK', 'QPSK'])
    """

    x: Rows
    y: np.ndarray
    classes: tuple[str, ...]
    snr_db: np.ndarray | None = None
    groups: np.ndarray | None = None
    name: str = UNNAMED
    description: str = ""
    notes: tuple[str, ...] = ()
    given_test: np.ndarray | None = None
    tuned: bool = False
    own_snr_db: np.ndarray | None = None
    samples_per_symbol: float | None = None
    excerpts: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.samples_per_symbol is not None:
            object.__setattr__(self, "samples_per_symbol", checked_symbol_length(self.samples_per_symbol))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def kind(self) -> Kind:
        """Ready-cut frames, tuned frames or images."""
        return kind_of(self.x.shape[1:], tuned=self.tuned)

    @property
    def labels(self) -> np.ndarray:
        """The class name of each example."""
        return np.asarray(self.classes)[self.y]

    @property
    def marked_test(self) -> np.ndarray | None:
        """`given_test`, if it leaves examples on both sides."""
        given = self.given_test
        return given if given is not None and given.any() and not given.all() else None

    def with_symbol_length(self, samples_per_symbol: float) -> Self:
        """The same frames, with the samples a symbol that their user gives."""
        if not self.kind.has_symbol_length:
            raise InputError(
                f"{self.name}: {self.kind.title} have no fixed samples a symbol; leave that figure out"
            )
        return replace(self, samples_per_symbol=samples_per_symbol)

    def subset(self, rows: np.ndarray) -> Self:
        """The given rows, with the same class list. Frames on disk stay there, and many are not copied."""
        return replace(
            self,
            x=select(self.x, rows),
            y=self.y[rows],
            snr_db=None if self.snr_db is None else self.snr_db[rows],
            groups=None if self.groups is None else self.groups[rows],
            given_test=None if self.given_test is None else self.given_test[rows],
            own_snr_db=None if self.own_snr_db is None else self.own_snr_db[rows],
            excerpts=None if self.excerpts is None else self.excerpts[rows],
        )


def checked_symbol_length(samples_per_symbol: object) -> float:
    """The figure as a float, if a model can be made to expect it."""
    low, high = SAMPLES_PER_SYMBOL
    if not (isinstance(samples_per_symbol, Real) and low <= float(samples_per_symbol) <= high):
        raise InputError(
            f"samples_per_symbol is {samples_per_symbol!r:.40}; give one number from {low} to {high:,}"
        )
    return float(samples_per_symbol)


def stated_symbol_length(values: ArrayLike | None) -> float | None:
    """The samples a symbol that a file states once or for each frame: the commonest positive number."""
    numbers = np.ravel([] if values is None else values)
    if numbers.dtype.kind not in "fiu":
        raise InputError("states samples a symbol that are not numbers; give one number, such as 8")
    figures, counts = np.unique(numbers[numbers > 0], return_counts=True)  # analog frames have 0 or NaN
    return float(figures[counts.argmax()]) if len(figures) else None


def digests(data: Dataset | Rows) -> np.ndarray:
    """A hash of each example's content, as uint64 of shape (n,).

    It is the first 8 bytes, little-endian, of the SHA-256 of the example's little-endian float32 values
    in C order. Model files store these, so the definition must never change.
    """
    x = data.x if isinstance(data, Dataset) else data
    if isinstance(x, RowSubset) and x.digests is not None:
        return x.digests
    hashes = bytearray()
    for chunk in chunks(x):
        content, size = chunk.data.cast("B"), chunk[0].nbytes
        for start in range(0, len(content), size):
            hashes += sha256(content[start : start + size]).digest()[:8]
    return np.frombuffer(hashes, "<u8")


def as_examples(array: ArrayLike) -> np.ndarray:
    """Frames or images, told apart by their shape, in the package's layout."""
    try:
        x = np.asarray(array)
    except ValueError as error:
        raise InputError("the examples differ in length or size; cut them to one") from error
    if looks_like_images(x):
        return as_images(x)
    if x.dtype.kind != "c" and 2 not in x.shape[1:]:
        raise InputError(
            f"the examples have shape {x.shape}; give frames as (n, 2, length), (n, length, 2) or complex "
            "(n, length), or images as (n, height, width), with or without an axis of channels"
        )
    return as_frames(x)


def as_frames(array: ArrayLike) -> np.ndarray:
    """IQ frames in the package's layout, copied only if they are not in it already.

    Parameters
    ----------
    array : real of shape (n, 2, length) or (n, length, 2), or complex of shape (n, length)

    Returns
    -------
    float32 ndarray of shape (n, 2, length)
    """
    try:
        x = np.asarray(array)
    except ValueError as error:
        raise InputError("frames differ in length; cut them to one length") from error
    if x.dtype.kind not in "fic":
        raise InputError(
            f"frames must be signed or floating-point numbers, got {x.dtype}; "
            "convert them to float32 with zero at zero"
        )
    frames = x
    if x.dtype.kind == "c" and x.ndim == 2:
        frames = np.ascontiguousarray(x)[..., None].view(x.real.dtype).transpose(0, 2, 1)
    elif x.ndim == 3 and x.shape[1] != 2:
        frames = x.transpose(0, 2, 1)
    if frames.dtype.kind == "c" or frames.ndim != 3 or frames.shape[1] != 2 or frames.shape[2] == 0:
        raise InputError(
            f"frames are {x.dtype} of shape {x.shape}; "
            "give real (n, 2, length) or (n, length, 2), or complex (n, length)"
        )
    with np.errstate(over="ignore"):  # too large for float32 is infinite, which screening reports
        return np.ascontiguousarray(frames, dtype=np.float32)
