"""Which arrays are one run of IQ, and where their I and Q lie."""

import math

import numpy as np

from rfgrn.data.captures.recording import Segment
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import ByteRuns, FileRows, PlanarRows, Source, StoredSamples
from rfgrn.errors import InputError

_MOST_CHANNELS = 8
_MIN_CHANNEL_SAMPLES = 256

IF_IQ = "or reshape(-1, 2) if I and Q alternate in it"


def count_channels(shape: tuple[int, ...], is_complex: bool) -> int:
    """More than 1 for a complex matrix of a few long rows or columns, as from several antennas."""
    axes = sorted(length for length in shape if length != 1)
    is_tall = len(axes) == 2 and 0 < axes[0] <= _MOST_CHANNELS and axes[1] >= _MIN_CHANNEL_SAMPLES
    return axes[0] if is_complex and is_tall else 1


def channels_alternate(shape: tuple[int, ...]) -> bool:
    """Whether such a matrix, in C order, gives every channel's first sample before any second one."""
    first, second = (length for length in shape if length != 1)
    return second < first


def as_segments(channels: list[StoredSamples], centre_hz: float | None = None) -> tuple[Segment, ...]:
    """One segment for each channel of an unbroken run."""
    return tuple(Segment(samples, 0, channel, centre_hz) for channel, samples in enumerate(channels))


def holds_iq(shape: tuple[int, ...], is_complex: bool) -> bool:
    """Whether it is a complex vector, or real of shape (n, 2) or (2, n). Axes of length 1 do not count."""
    axes = [length for length in shape if length != 1]
    return len(axes) == 1 if is_complex else len(axes) == 2 and 2 in axes


def is_planar(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether all of I comes before all of Q, in C order. Refuses an array that is not a run of IQ."""
    axes = [length for length in shape if length != 1]
    if dtype.kind not in "cfiu" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise InputError(f"holds values of type {dtype.name}, not samples; save a complex64 vector")
    if holds_iq(shape, dtype.kind == "c") or count_channels(shape, dtype.kind == "c") > 1:
        return dtype.kind != "c" and axes[-1] != 2
    if math.prod(shape) < 2:
        raise InputError("holds no run of samples; give a complex vector")
    if len(axes) == 1:
        raise InputError(f"is one real signal, not IQ; give a complex vector, {IF_IQ}")
    raise InputError(
        f"has shape {shape}: a stack of frames is a data set, not a capture; give one row, "
        "or save it with its labels as .npz for `rfgrn sweep`"
    )


def is_real_vector(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether it is one run of real samples."""
    return dtype.kind in "fiu" and dtype.itemsize <= 8 and math.prod(shape) == max(shape, default=0) > 1


def component_format(dtype: np.dtype) -> SampleFormat:
    """The format of I or Q alone."""
    return SampleFormat.of(f"{dtype.byteorder}f{dtype.itemsize // 2}" if dtype.kind == "c" else dtype)


def samples_in_memory(array: np.ndarray) -> list[StoredSamples]:
    """The samples of each channel of an array, without a copy."""
    if is_real_vector(array.shape, array.dtype):
        return [StoredSamples(array.reshape(-1, 1), SampleFormat.of(array.dtype).real)]
    planar, sample_format = is_planar(array.shape, array.dtype), component_format(array.dtype)
    array = array.squeeze()
    if array.dtype.kind != "c":
        return [StoredSamples(array.T if planar else array, sample_format)]
    channels = [array] if array.ndim == 1 else array.T if channels_alternate(array.shape) else array
    return [StoredSamples(channel[:, None].view(sample_format.dtype), sample_format) for channel in channels]


def samples_in_file(
    source: Source, offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> list[StoredSamples]:
    """The samples of each channel of an array that lies in a file in C order."""
    is_real = is_real_vector(shape, dtype)
    planar, sample_format = not is_real and is_planar(shape, dtype), component_format(dtype)
    size = math.prod(shape) * dtype.itemsize
    if not 0 <= size <= source.path.stat().st_size - offset:
        raise InputError(f"is cut short: it should hold {size:,} bytes of samples; write or copy it again")

    def parts(count: int) -> list[ByteRuns]:
        return [ByteRuns(source, [(offset + part * size // count, size // count)]) for part in range(count)]

    if is_real:
        return [StoredSamples(FileRows(parts(1)[0], sample_format.real, 1), sample_format.real)]
    if planar:
        i, q = (FileRows(part, sample_format, 1) for part in parts(2))
        return [StoredSamples(PlanarRows(i, q), sample_format)]
    count = count_channels(shape, dtype.kind == "c")
    if count > 1 and channels_alternate(shape):
        rows = [FileRows(parts(1)[0], sample_format, 2 * count, (2 * at, 2 * at + 2)) for at in range(count)]
    else:
        rows = [FileRows(part, sample_format) for part in parts(count)]
    return [StoredSamples(channel, sample_format) for channel in rows]
