"""A numeric variable in either version of MAT file."""

import math
from dataclasses import dataclass

import numpy as np

from rfgrn.data.captures.arrays import channels_alternate, count_channels, is_planar
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import PlanarRows, SampleTable, StoredSamples
from rfgrn.errors import InputError

MAX_VARIABLES = 10_000
MAX_DEPTH = 4  # of structs within structs
I_NAMES, Q_NAMES = ("i", "re", "real", "inphase"), ("q", "im", "imag", "quadrature")


@dataclass(frozen=True)
class Variable:
    """An array whose values have not been read.

    Attributes
    ----------
    name : str
        With a dot before each field of a struct.
    shape : tuple of int
        In C order, which is the reverse of MATLAB's.
    dtype : numpy.dtype
        Of the real part.
    columns : list of SampleTable
        The values as they are stored, flattened: the real parts, then any imaginary parts.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    is_complex: bool
    columns: list[SampleTable]

    def samples(self) -> list[StoredSamples]:
        """Those of each channel. Raises InputError unless it holds IQ."""
        planar = is_planar(self.shape, np.dtype(complex) if self.is_complex else self.dtype)
        count = count_channels(self.shape, self.is_complex)
        if not self.is_complex:
            channels = [self._split(self.columns[0], 2, alternate=not planar)]
        elif count == 1:
            channels = [self.columns]
        else:
            i, q = (
                self._split(part, count, alternate=channels_alternate(self.shape)) for part in self.columns
            )
            channels = [[*pair] for pair in zip(i, q, strict=True)]
        return [StoredSamples(PlanarRows(*pair), SampleFormat.of(self.dtype)) for pair in channels]

    def _split(self, column: SampleTable, count: int, *, alternate: bool) -> list[SampleTable]:
        """The `count` runs in a column, which alternate or follow one another."""
        n = math.prod(self.shape) // count
        return [_Every(column, n, *((run, count) if alternate else (run * n, 1))) for run in range(count)]


@dataclass(frozen=True)
class _Every:
    """`length` rows of a column: from `first`, every `step`-th."""

    column: SampleTable
    length: int
    first: int
    step: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice, /) -> np.ndarray:
        start, stop = (
            min(self.first + self.step * index, len(self.column)) for index in (span.start, span.stop)
        )
        return self.column[start:stop][:: self.step]


def check_variables(count: int) -> None:
    """Refuse more variables than the limit allows."""
    if count > MAX_VARIABLES:
        raise InputError(f"has over {MAX_VARIABLES:,} variables, which is the limit; save the samples alone")
