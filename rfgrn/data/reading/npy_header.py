"""The header of a .npy array."""

from io import BytesIO
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

_HEAD_BYTES = 2**14  # NumPy refuses a longer header, but only after setting aside all that it claims


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """The shape, whether it is in Fortran's order, the type, and the header's length in bytes."""
    head = BytesIO(file.read(_HEAD_BYTES))
    major, _ = npy_format.read_magic(head)
    read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    return *read_header(head), head.tell()
