"""The variables of an HDF5 file, such as a MAT file of version 7.3."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from rfgrn.data.captures.arrays import component_format
from rfgrn.data.captures.formats.variable import (
    I_NAMES,
    MAX_DEPTH,
    MAX_VARIABLES,
    Q_NAMES,
    Variable,
    check_variables,
)
from rfgrn.data.captures.metadata import is_tuning_key
from rfgrn.data.captures.stored import SampleTable
from rfgrn.data.reading.checks import check_expansion, naming
from rfgrn.data.reading.hdf5 import checked_bytes, opened
from rfgrn.files import absolute_path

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
        with naming(self.path), opened(self.path) as file:
            dataset = file[self.name]
            # Read the smallest box around the span: whole rows, or a piece of one row.
            first = np.unravel_index(min(span.start, len(self) - 1), self.shape)
            last = np.unravel_index(max(span.stop - 1, min(span.start, len(self) - 1)), self.shape)
            axis = next((axis for axis, index in enumerate(first) if index != last[axis]), len(first) - 1)
            values = dataset[(*first[:axis], slice(first[axis], last[axis] + 1))].reshape(-1, 1)
        if self.part:
            values = values[self.part] if values.dtype.names else getattr(values, self.part)
        skipped = span.start % math.prod(self.shape[axis + 1 :])
        return values[skipped : skipped + span.stop - span.start]


def variables(path: Path) -> list[Variable]:
    """The numeric arrays, with those in structs."""
    found, n_bytes = [], 0
    with opened(path) as file:
        members = list(islice(_members(file, ()), MAX_VARIABLES + 1))
        check_variables(len(members))
        for fields, member in members:
            if isinstance(member, h5py.Dataset) and (
                variable := _variable(absolute_path(path), fields, member)
            ):
                found.append(variable)
                n_bytes += checked_bytes(member, MAX_CHUNK_BYTES)
    check_expansion(n_bytes, path.stat().st_size)
    return found


def attributes(path: Path) -> list[tuple[str, object]]:
    """The attributes and scalars that may give the tuning, each named after what it belongs to."""
    found = []
    with opened(path) as file:
        for fields, member in [((), file), *islice(_members(file, ()), MAX_VARIABLES)]:
            found += [
                (".".join((*fields, key)), member.attrs[key]) for key in member.attrs if is_tuning_key(key)
            ]
            is_scalar = isinstance(member, h5py.Dataset) and member.shape == () and member.dtype.kind in "fiu"
            if is_scalar and is_tuning_key(fields[-1]) and not (member.external or member.is_virtual):
                found.append((".".join(fields), member[()]))
    values = ((name, np.asarray(value).item()) for name, value in found if np.size(value) == 1)
    return [
        (name, value.decode(errors="replace") if isinstance(value, bytes) else value)
        for name, value in values
    ]


def _members(group: h5py.Group, fields: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], h5py.HLObject]]:
    """Links to other files are not followed."""
    for name in group:
        if not name.startswith("#") and isinstance(group.get(name, getlink=True), h5py.HardLink):
            yield (*fields, name), group[name]
            if isinstance(group[name], h5py.Group) and len(fields) < MAX_DEPTH:
                yield from _members(group[name], (*fields, name))


def _variable(path: Path, fields: tuple[str, ...], dataset: h5py.Dataset) -> Variable | None:
    parts, dtype = _parts(dataset.dtype)
    # Text and logical arrays are stored as integers too, and an empty array as its shape.
    if dtype.kind not in "fiu" or "MATLAB_int_decode" in dataset.attrs or "MATLAB_empty" in dataset.attrs:
        return None
    if not dataset.shape or dataset.external or dataset.is_virtual:
        return None
    columns: list[SampleTable] = [_Column(path, dataset.name, dataset.shape, part) for part in parts]
    return Variable(".".join(fields), dataset.shape, dtype, len(parts) == 2, columns)


def _parts(dtype: np.dtype) -> tuple[Sequence[str | None], np.dtype]:
    """The names of the real and the imaginary part, or None for a real array, and the type of one part."""
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return ("real", "imag"), component_format(dtype).dtype
    names = dtype.names or ()
    if len(names) == 2 and dtype[0] == dtype[1]:
        first, second = (name.lower() for name in names)
        if (first, second) == ("r", "i") or (first in I_NAMES and second in Q_NAMES):
            return names, dtype[0]
    return (None,), dtype
