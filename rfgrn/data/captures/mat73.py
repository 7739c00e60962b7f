"""The variables of a MAT file of version 7.3, which is HDF5."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from rfgrn.data.captures.mat_variable import MAX_DEPTH, MAX_VARIABLES, Variable, check_variables
from rfgrn.data.captures.stored import Rows
from rfgrn.data.reading.checks import check_expansion, naming
from rfgrn.data.reading.hdf5 import checked_bytes

MAX_CHUNK_BYTES = 2**24  # each slice of samples unpacks its chunks again; MATLAB's take 64 KiB


@dataclass(frozen=True)
class _Column:
    """A vector, or a matrix with an axis of length 2, read in C order. Each read opens the file anew."""

    path: Path
    name: str
    shape: tuple[int, ...]
    part: str | None

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        with naming(self.path), h5py.File(self.path, "r", locking=False) as file:
            dataset = file[self.name].fields(self.part) if self.part else file[self.name]
            # Read the smallest box around the span: whole rows, or a piece of one row.
            first = np.unravel_index(min(span.start, len(self) - 1), self.shape)
            last = np.unravel_index(max(span.stop - 1, min(span.start, len(self) - 1)), self.shape)
            axis = next((axis for axis, index in enumerate(first) if index != last[axis]), len(first) - 1)
            values = dataset[(*first[:axis], slice(first[axis], last[axis] + 1))].reshape(-1, 1)
        skipped = span.start % math.prod(self.shape[axis + 1 :])
        return values[skipped : skipped + span.stop - span.start]


def variables(path: Path) -> list[Variable]:
    """The numeric arrays, with those in structs."""
    found, n_bytes = [], 0
    with h5py.File(path, "r", locking=False) as file:
        members = list(islice(_members(file, ()), MAX_VARIABLES + 1))
        check_variables(len(members))
        for fields, member in members:
            if isinstance(member, h5py.Dataset) and (variable := _variable(path.absolute(), fields, member)):
                found.append(variable)
                n_bytes += checked_bytes(member, MAX_CHUNK_BYTES)
    check_expansion(n_bytes, path.stat().st_size)
    return found


def _members(group: h5py.Group, fields: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], h5py.HLObject]]:
    """Links to other files are not followed."""
    for name in group:
        if not name.startswith("#") and isinstance(group.get(name, getlink=True), h5py.HardLink):
            yield (*fields, name), group[name]
            if isinstance(group[name], h5py.Group) and len(fields) < MAX_DEPTH:
                yield from _members(group[name], (*fields, name))


def _variable(path: Path, fields: tuple[str, ...], dataset: h5py.Dataset) -> Variable | None:
    is_complex = dataset.dtype.names == ("real", "imag")
    dtype = dataset.dtype["real"] if is_complex else dataset.dtype
    # Text and logical arrays are stored as integers too, and an empty array as its shape.
    if dtype.kind not in "fiu" or "MATLAB_int_decode" in dataset.attrs or "MATLAB_empty" in dataset.attrs:
        return None
    if not dataset.shape or dataset.external or dataset.is_virtual:
        return None
    parts = ("real", "imag") if is_complex else (None,)
    columns: list[Rows] = [_Column(path, dataset.name, dataset.shape, part) for part in parts]
    return Variable(".".join(fields), dataset.shape, dtype, is_complex, columns)
