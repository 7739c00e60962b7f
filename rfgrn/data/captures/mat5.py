"""The variables of a MAT file of version 5 to 7.

`scipy.io.loadmat` holds whole variables in memory and can crash on a damaged file, so the elements, each a
type, a size and contents, are walked here. Compressed ones are unpacked to disk.
"""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfgrn.data.captures.mat_variable import MAX_DEPTH, Variable, check_variables
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import ByteRuns, FileRows, Rows, Source, whole_file
from rfgrn.data.captures.unpack import BLOCK_BYTES, Unpacker

_STORED_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_MATRIX, _COMPRESSED = 14, 15
_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=6))
_STRUCT_CLASS = 2
_COMPLEX_FLAG, _LOGICAL_FLAG = 0x800, 0x200
_MAX_SMALL_BYTES = 2**20  # of an array's flags, shape or names


@dataclass(frozen=True)
class _Element:
    kind: int
    source: Source
    offset: int
    size: int
    order: str

    @property
    def data(self) -> ByteRuns:
        return ByteRuns(self.source, [(self.offset, self.size)])

    def small(self, dtype: str) -> np.ndarray:
        return self.data.read(0, min(self.size, _MAX_SMALL_BYTES)).view(self.order + dtype)

    def children(self) -> Iterator[_Element]:
        position = 0
        while position + 8 <= self.size:
            kind, size = self.data.read(position, position + 8).view(self.order + "u4").tolist()
            start, end = position + 8, position + 8 + size + (0 if kind == _COMPRESSED else -size % 8)
            if kind >> 16:  # up to four bytes are packed into the tag
                kind, size, start, end = kind & 0xFFFF, kind >> 16, position + 4, position + 8
            if start + size > self.size:
                raise ValueError("a variable runs past the end")
            yield _Element(kind, self.source, self.offset + start, size, self.order)
            position = end


def variables(path: Path) -> list[Variable]:
    """The numeric arrays, with those in structs."""
    data, unpacker = whole_file(path), Unpacker(path)
    order = "<" if data.read(126, 128).tobytes() == b"IM" else ">"
    found, count = [], 0
    for element in _Element(0, data.source, 128, len(data) - 128, order).children():
        if element.kind == _COMPRESSED:
            inflated = unpacker.unpack(_inflated(element.data))
            element = next(_Element(0, inflated.source, 0, len(inflated), order).children())
        for variable in _arrays(element, ()):
            if variable:
                found.append(variable)
            else:
                check_variables(count := count + 1)
    return found


def _inflated(data: ByteRuns) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    for start in range(0, len(data), BLOCK_BYTES):
        pending = data.read(start, min(start + BLOCK_BYTES, len(data))).tobytes()
        while pending and not inflater.eof:
            yield inflater.decompress(pending, BLOCK_BYTES)
            pending = inflater.unconsumed_tail
    yield inflater.flush()
    if not inflater.eof:
        raise ValueError("a compressed variable ends early")


def _arrays(element: _Element, fields: tuple[str, ...]) -> Iterator[Variable | None]:
    """The array in an element, or those in its fields. `fields` leads to it, if it is in a struct.

    Each element first yields None, by which the caller counts them.
    """
    yield None
    if element.kind != _MATRIX or not element.size or len(fields) > MAX_DEPTH:
        return
    parts = element.children()
    flags = int(next(parts).small("u4")[0])
    array_class = flags & 0xFF
    if (array_class not in _CLASSES and array_class != _STRUCT_CLASS) or flags & _LOGICAL_FLAG:
        return
    shape = tuple(next(parts).small("u4")[:32].tolist())[::-1]
    own_name = _text(next(parts).small("u1").tobytes())
    fields = fields or (own_name,)
    if not fields[0]:  # MATLAB's own store of objects
        return
    if array_class in _CLASSES:
        is_complex = bool(flags & _COMPLEX_FLAG)
        columns = [_column(next(parts), math.prod(shape)) for _ in range(1 + is_complex)]
        yield Variable(".".join(fields), shape, np.dtype(_CLASSES[array_class]), is_complex, columns)
    elif math.prod(shape) == 1:
        width = int(next(parts).small("u4")[0])
        for name, part in zip(next(parts).small(f"S{width}"), parts, strict=False):
            yield from _arrays(part, (*fields, _text(name)))


def _column(element: _Element, length: int) -> Rows:
    """MATLAB stores values in the narrowest type that holds them, whatever their class."""
    column = FileRows(element.data, SampleFormat.of(element.order + _STORED_TYPES[element.kind]), n_columns=1)
    if len(column) != length:
        raise ValueError(f"a variable holds {len(column):,} values, not {length:,}")
    return column


def _text(name: bytes) -> str:
    return name.partition(b"\0")[0].decode("ascii", errors="replace")
