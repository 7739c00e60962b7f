"""Images in the package's layout: float32 of shape (n, channels, height, width), from 0 to 1."""

import numpy as np
from numpy.typing import ArrayLike

from rfgrn.errors import InputError

MIN_SIDE, MAX_SIDE = 8, 512
CHANNELS = (1, 3)
PIXEL_BOUNDS = (0.0, 1.0)
_OVERSHOOT = 1e-3  # of rounding or resampling, which is clipped
_LAYOUTS = "give (n, height, width), or 1 or 3 channels first or last"


def looks_like_images(array: np.ndarray) -> bool:
    """Whether an array has two axes long enough for a picture. IQ frames have only one."""
    return array.ndim in (3, 4) and sum(size >= MIN_SIDE for size in array.shape[1:]) >= 2


def as_images(array: ArrayLike) -> np.ndarray:
    """Images in the package's layout, copied only if they are not in it already.

    Parameters
    ----------
    array : of shape (n, height, width), (n, channels, height, width) or (n, height, width, channels)
        Whole numbers from 0 to 255 (to 65,535 if uint16), or floats from 0 to 1.
    """
    x = np.asarray(array)
    images = x[:, None] if x.ndim == 3 else x
    if images.ndim == 4 and images.shape[1] >= MIN_SIDE:
        images = images.transpose(0, 3, 1, 2)
    if x.dtype.kind not in "fiub" or images.ndim != 4 or images.shape[1] not in CHANNELS or 0 in x.shape[1:]:
        raise InputError(f"images are {x.dtype} of shape {x.shape}; {_LAYOUTS}")
    white = _white(x)
    if white is not None:
        return np.divide(images, white, dtype=np.float32, order="C")
    images = np.ascontiguousarray(images, dtype=np.float32)
    return images.clip(0, 1) if (images < 0).any() or (images > 1).any() else images


def check_image_shape(shape: tuple[int, ...], source: str) -> None:
    """Refuse images that no model takes."""
    channels, height, width = shape
    if channels not in CHANNELS or not MIN_SIDE <= min(height, width) <= max(height, width) <= MAX_SIDE:
        raise InputError(
            f"{source}: images are {describe_image(shape)}; "
            f"give grey or colour ones of {MIN_SIDE} to {MAX_SIDE} pixels a side"
        )


def describe_image(shape: tuple[int, ...]) -> str:
    """An image's size in words, width first."""
    channels, height, width = shape
    return f"{width} × {height} {'grey' if channels == 1 else 'colour'} pixels"


def _white(x: np.ndarray) -> int | None:
    """The value that stands for white, or None for floats from 0 to 1. NaN is left to screening."""
    if x.dtype.kind == "b":
        return 1
    if x.dtype.kind == "u" and x.itemsize == 1:
        return 255
    low, high = np.fmin.reduce(x, axis=None, initial=0), np.fmax.reduce(x, axis=None, initial=0)
    if x.dtype.kind == "f" and low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return None
    if x.dtype.kind == "u" and x.itemsize == 2:
        if 0 < high <= 255:
            raise InputError("pixels are uint16 but none is over 255; give uint8, or divide them by 65,535")
        return 65_535
    if low >= 0 and high <= 255 and np.array_equal(x, np.rint(x), equal_nan=True):
        return 255
    raise InputError(
        f"pixels run from {low:g} to {high:g}; give whole numbers from 0 to 255 or floats from 0 to 1, "
        "not standardised"
    )
