"""GNU Radio's serialised values (PMTs): a type byte, then big-endian contents."""

import struct
from typing import Any, BinaryIO

_CONSTANTS = {0x00: True, 0x01: False, 0x06: None}
_NUMBERS = {0x03: ">i", 0x04: ">d", 0x0B: ">Q", 0x0D: ">q"}
_SYMBOL, _COMPLEX, _PAIR, _VECTOR, _DICT, _UNIFORM, _TUPLE = 0x02, 0x05, 0x07, 0x08, 0x09, 0x0A, 0x0C
_UNIFORM_ITEM_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


def read_value(file: BinaryIO) -> Any:
    """The next value. Pairs, a dictionary's links and vectors become tuples; arrays stay bytes.

    Raises ValueError, or struct.error if the bytes run out.
    """
    (kind,) = _unpack(file, "B")
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]
    if kind in _NUMBERS:
        return _unpack(file, _NUMBERS[kind])[0]
    if kind == _SYMBOL:
        return file.read(_unpack(file, ">H")[0]).decode(errors="replace")
    if kind == _COMPLEX:
        return complex(*_unpack(file, ">dd"))
    if kind in (_PAIR, _DICT):
        return read_value(file), read_value(file)
    if kind in (_VECTOR, _TUPLE):
        return tuple(read_value(file) for _ in range(_unpack(file, ">I")[0]))
    if kind == _UNIFORM:
        item, length, padding = _unpack(file, ">BIB")
        if (item & 0x7F) < len(_UNIFORM_ITEM_BYTES):
            return file.read(padding + length * _UNIFORM_ITEM_BYTES[item & 0x7F])[padding:]
    raise ValueError(f"unknown PMT type {kind:#x}")


def read_dict(file: BinaryIO) -> dict[Any, Any]:
    """The next value, which is a chain of (key, value) pairs."""
    entries, link = {}, read_value(file)
    while link is not None:
        (key, value), link = link
        entries[key] = value
    return entries


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))
