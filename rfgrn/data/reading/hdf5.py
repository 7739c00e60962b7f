"""Opening HDF5 files and their arrays. h5py is slow to import, so that waits until one is met."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from rfgrn.data.reading.checks import check_expansion
from rfgrn.errors import InputError

if TYPE_CHECKING:
    import h5py

MAX_CHUNK_BYTES = 2**28
_CHUNK_COST_BYTES = 2**12  # HDF5's memory for each chunk of a read, however small


def is_hdf5(path: Path) -> bool:
    """Whether HDF5 finds its signature in the file."""
    import h5py

    return h5py.is_hdf5(path)


def opened(file: Path | BinaryIO, mode: str = "r", rdcc_nbytes: int | None = None) -> h5py.File:
    """An open HDF5 file. Reading ignores other programs' locks. `rdcc_nbytes` sizes the cache of chunks."""
    import h5py

    if mode == "r" and isinstance(file, Path):
        try:
            return h5py.File(file, mode, rdcc_nbytes=rdcc_nbytes, locking=False)
        except OSError as error:
            if "locking" not in str(error):  # HDF5 wants the same setting as this process's other handles
                raise
    return h5py.File(file, mode, rdcc_nbytes=rdcc_nbytes)


def stored_group(file: h5py.File, key: str) -> h5py.Group:
    """The group `key` of an HDF5 file, provided that it lies in that file and no other."""
    import h5py

    if not isinstance(file.get(key, getlink=True), h5py.HardLink) or not isinstance(file[key], h5py.Group):
        raise InputError(f"has {key!r:.60} as a link or an array; store the group in the file itself")
    return file[key]


def stored_array(file: h5py.Group, key: str, kinds: str = "fiub") -> h5py.Dataset:
    """The numeric array `key` of an HDF5 file, provided that it lies in that file and no other."""
    import h5py

    link = file.get(key, getlink=True)
    if link is None:
        found = ", ".join(list(file)[:6]) or "nothing"
        raise InputError(f"is an HDF5 file without the array {key!r} (it holds {found}); save it as .npz")
    array = file[key] if isinstance(link, h5py.HardLink) else None
    if not isinstance(array, h5py.Dataset) or array.is_virtual or array.external:
        raise InputError(f"has {key!r} as a link or a group; store the array in the file itself")
    if array.dtype.kind not in kinds:
        raise InputError(f"has {key!r} of type {array.dtype}; store plain numbers")
    checked_bytes(array)
    return array


def checked_bytes(array: h5py.Dataset, max_chunk_bytes: int = MAX_CHUNK_BYTES) -> int:
    """What reading all of an array would cost in bytes, provided that it is within the limits.

    Chunks that were never written take no room, so its shape proves nothing.
    """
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
