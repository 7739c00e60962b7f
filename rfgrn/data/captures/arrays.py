"""Which arrays are one run of IQ, and where their I and Q lie."""

import math

import numpy as np

from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import ByteRuns, FileRows, PlanarRows, Source, StoredSamples
from rfgrn.errors import InputError


def holds_iq(shape: tuple[int, ...], is_complex: bool) -> bool:
    """Whether it is a complex vector, or real of shape (n, 2) or (2, n). Axes of length 1 do not count."""
    axes = [length for length in shape if length != 1]
    return len(axes) == 1 if is_complex else len(axes) == 2 and 2 in axes


def is_planar(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether all of I comes before all of Q, in C order. Refuses an array that is not a run of IQ."""
    axes = [length for length in shape if length != 1]
    if dtype.kind not in "cfiu" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise InputError(f"holds values of type {dtype.name}, not samples; save a complex64 vector")
    if holds_iq(shape, dtype.kind == "c"):
        return dtype.kind != "c" and axes[-1] != 2
    if math.prod(shape) < 2:
        raise InputError("holds no run of samples; give a complex vector")
    if len(axes) == 1:
        raise InputError(
            "is one real signal, not IQ; give a complex vector, or reshape(-1, 2) if I and Q alternate in it"
        )
    raise InputError(
        f"has shape {shape}: a stack of frames is a data set, not a capture; give one row, "
        "or save it with its labels as .npz for `rfgrn sweep`"
    )


def component_format(dtype: np.dtype) -> SampleFormat:
    """The format of I or Q alone."""
    return SampleFormat.of(f"{dtype.byteorder}f{dtype.itemsize // 2}" if dtype.kind == "c" else dtype)


def samples_in_memory(array: np.ndarray) -> StoredSamples:
    """The samples of an array, without a copy."""
    planar, sample_format = is_planar(array.shape, array.dtype), component_format(array.dtype)
    array = array.squeeze()
    if array.dtype.kind == "c":
        array = array[:, None].view(sample_format.dtype)
    return StoredSamples(array.T if planar else array, sample_format)


def samples_in_file(source: Source, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> StoredSamples:
    """The samples of an array that lies in a file in C order."""
    planar, sample_format = is_planar(shape, dtype), component_format(dtype)
    size = math.prod(shape) * dtype.itemsize
    if not 0 <= size <= source.path.stat().st_size - offset:
        raise InputError(f"is cut short: it should hold {size:,} bytes of samples; write or copy it again")
    if not planar:
        return StoredSamples(FileRows(ByteRuns(source, [(offset, size)]), sample_format), sample_format)
    i, q = (
        FileRows(ByteRuns(source, [(at, size // 2)]), sample_format, 1) for at in (offset, offset + size // 2)
    )
    return StoredSamples(PlanarRows(i, q), sample_format)
