"""Reading pickled NumPy arrays without calling anything that the file names.

Even NumPy's own constructors are unsafe on a hostile file: a forged dtype makes them read bytes as
pointers. So an allowed call is only recorded, and `plain` later rebuilds the value from its raw bytes.
"""

import mmap
import pickle
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from rfgrn.errors import InputError

MAX_OPCODES = 1_000_000  # CIFAR-100 needs about 200,000; one byte of them can take 200 in memory
MAX_NAME_LENGTH = 1000

_LONGEST_TUPLE = 64
_ALLOWED = {
    "_codecs.encode",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy.core.numeric._frombuffer",
}


def is_pickle(head: bytes) -> bool:
    """Whether a file starts as a binary pickle does, or a text pickle of a dict or an object."""
    return re.match(rb"\x80[\x02-\x05]|\(d[p(]|}q|c[\w.]+\r?\n\w+\r?\n", head) is not None


@dataclass(eq=False, repr=False)
class _Call:
    function: str
    args: tuple[Any, ...]
    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _read_bytearray(unpickler: Any) -> None:
    """Take the bytes that are there, without first zeroing as many as the file claims."""
    unpickler.append(unpickler.read(int.from_bytes(unpickler.read(8), "little")))


def _read_python2_string(unpickler: Any) -> None:
    """Move a large string to pages of its own, which go back to the system as soon as it is freed.

    Decoding its escapes fragments the heap, which would otherwise keep a second copy's worth of memory.
    """
    pickle._Unpickler.dispatch[ord(pickle.STRING)](unpickler)
    data = unpickler.stack[-1]
    if len(data) >= 2**17:
        unpickler.stack[-1] = mmap.mmap(-1, len(data))
        unpickler.stack[-1].write(data)


def _quick_to_hash(load_value: Callable[[Any], None]) -> Callable[[Any], None]:
    """Bound what an opcode builds: hashing huge numbers, or tuples that share their parts, takes for ever."""

    def load_small_value(unpickler: Any) -> None:
        load_value(unpickler)
        if not _are_small(unpickler.stack[-1:], depth=2):
            raise InputError("is a pickle of long tuples or numbers, not of arrays; save the frames as .npz")

    return load_small_value


def _are_small(values: Iterable[Any], depth: int) -> bool:
    for value in values:
        if isinstance(value, tuple):
            if not (depth and len(value) <= _LONGEST_TUPLE and _are_small(value, depth - 1)):
                return False
        elif isinstance(value, int) and value.bit_length() > 64:
            return False
    return True


_OPCODES: dict[int, Callable[[Any], None]] = dict(pickle._Unpickler.dispatch)
_OPCODES[ord(pickle.BYTEARRAY8)] = _read_bytearray
_OPCODES[ord(pickle.STRING)] = _read_python2_string
for _code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
    _OPCODES[_code] = _quick_to_hash(_OPCODES[_code])
for _code in pickle.INT + pickle.LONG + pickle.LONG1 + pickle.LONG4:
    _OPCODES[_code] = _quick_to_hash(_OPCODES[_code])


class _CountedOpcodes:
    """The table of opcodes for one file."""

    def __init__(self) -> None:
        self._count = 0

    def __getitem__(self, code: int) -> Callable[[Any], None]:
        self._count += 1
        if self._count > MAX_OPCODES:
            raise InputError(
                f"is a pickle of over {MAX_OPCODES:,} items, which is the limit; save its arrays as .npz"
            )
        if code not in _OPCODES:
            raise pickle.UnpicklingError(f"{code:#04x} is no pickle opcode")
        return _OPCODES[code]


class _Recorder(pickle._Unpickler):
    """The Python unpickler, since in the C one five damaged bytes can claim tens of gigabytes.

    It is as fast here: a data set is a few thousand opcodes round large blocks of bytes.
    """

    def __init__(self, file: IO[bytes], size: int) -> None:
        # A read sets aside as many bytes as it is asked for, so it asks for no more than there can be.
        bounded = SimpleNamespace(read=lambda n: file.read(min(n, size)), readline=file.readline)
        # With "bytes", Python 2's strings are the arrays' buffers as they stand, and are not copied.
        super().__init__(bounded, encoding="bytes")
        self.dispatch = _CountedOpcodes()  # type: ignore[assignment, misc]

    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module}.{name}"
        if qualified.replace("numpy._core.", "numpy.core.") not in _ALLOWED:
            raise InputError(
                f"is a pickle that asks to run {qualified[:60]!r}, and data files may not run code; "
                "if you trust it, save its arrays as .npz"
            )
        return lambda *args: _Call(name, args)


def load(file: IO[bytes], size: int) -> Any:
    """The object in a pickle of `size` bytes, with a placeholder for each NumPy value; see `plain`."""
    try:
        return _Recorder(file, size).load()
    except EOFError as error:
        raise InputError("is cut short; download or write it again") from error


def plain(value: Any) -> Any:
    """The array, number or bytes that a placeholder stands for. Other values are returned as they are."""
    if not isinstance(value, _Call):
        return value
    match value.function, value.args, value.state:
        case "encode", (str(text), "latin1"), _:
            return text.encode("latin1")
        case "scalar", (dtype, data), _:
            return np.frombuffer(plain(data), _dtype(dtype)).item()
        case "_frombuffer", (data, dtype, shape, order), _:
            return np.frombuffer(data, _dtype(dtype)).reshape(shape, order=order)
        case "_reconstruct", _, (_, shape, dtype, fortran, data):
            return np.frombuffer(plain(data), _dtype(dtype)).reshape(shape, order="F" if fortran else "C")
    raise InputError("holds a NumPy object that is not a plain array; save its arrays as .npz")


def text(value: Any) -> Any:
    """Like `plain` for a name, with bytes decoded. A pickle can refer to one long text a million times."""
    value = plain(value)
    if isinstance(value, bytes | str) and len(value) > MAX_NAME_LENGTH:
        raise InputError(f"has a name over the limit of {MAX_NAME_LENGTH:,} characters; check its labels")
    return value.decode() if isinstance(value, bytes) else value


def _dtype(call: _Call) -> np.dtype:
    code = text(call.state[1]) + text(call.args[0])
    if not re.fullmatch(r"[<>|][fiucSU][0-9]{1,4}", code):
        raise InputError("holds an array of Python objects or records; save the frames as float32")
    return np.dtype(code)
