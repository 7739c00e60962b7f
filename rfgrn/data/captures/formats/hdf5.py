"""Plain HDF5 files, whose arrays are chosen as a MAT file's variables are."""

import math
from pathlib import Path

from rfgrn.data.captures.formats import mat
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.reading import hdf5

SUFFIXES = ()  # .h5 is as likely a data set
MAGIC = b"\x89HDF"


def recognises(path: Path, head: bytes) -> bool:
    """RadioML 2018's layout, with its stack of frames X, is a data set."""
    if not head.startswith(MAGIC):
        return False
    import h5py

    with hdf5.opened(path) as file:
        is_stored = isinstance(file.get("X", getlink=True), h5py.HardLink)
        return not is_stored or getattr(file["X"], "ndim", 0) < 3


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    from rfgrn.data.captures.formats import mat73  # h5py is slow to import

    variables = mat73.variables(path)
    largest = max(variables, key=lambda variable: math.prod(variable.shape), default=None)
    if largest and sum(length > 1 for length in largest.shape) > 2:
        variables = [largest]  # a stack of frames is refused, and its labels are not taken for I and Q
    return mat.recordings(path, variables, "HDF5", mat73.attributes(path))
