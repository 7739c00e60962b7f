"""What an HDF5 array may claim. Chunks that were never written take no room, so its shape proves nothing."""

import math

import h5py

from rfgrn.data.formats.checks import check_expansion
from rfgrn.errors import InputError

MAX_CHUNK_BYTES = 2**28
_CHUNK_COST_BYTES = 2**12  # HDF5's memory for each chunk of a read, however small


def checked_bytes(array: h5py.Dataset, max_chunk_bytes: int = MAX_CHUNK_BYTES) -> int:
    """What reading all of an array would cost in bytes, provided that it is within the limits."""
    n_bytes = array.nbytes
    if array.chunks:
        chunk_bytes = math.prod(array.chunks) * array.dtype.itemsize
        if chunk_bytes > max_chunk_bytes:
            raise InputError(
                f"has chunks of {chunk_bytes:,} bytes, over the limit of {max_chunk_bytes >> 20} MiB; "
                "save it with smaller chunks, or none"
            )
        counts = (-(-length // chunk) for length, chunk in zip(array.shape, array.chunks, strict=True))
        n_bytes = max(n_bytes, math.prod(counts) * _CHUNK_COST_BYTES)
    check_expansion(n_bytes, array.file.id.get_filesize())
    return n_bytes
