"""Reading pickled NumPy arrays without calling anything that the file names.

Even NumPy's own constructors are unsafe on a hostile file: a forged dtype makes them read bytes as
pointers. So an allowed call is only recorded, and `plain` later rebuilds the value from its raw bytes.
"""

import mmap
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from rfgrn.errors import InputError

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


def _flat(load_tuple: Callable[[Any], None]) -> Callable[[Any], None]:
    """Bound a tuple opcode's nesting: hashing tuples that share their parts can take for ever."""

    def load_flat_tuple(unpickler: Any) -> None:
        load_tuple(unpickler)
        inner = (item for item in unpickler.stack[-1] if isinstance(item, tuple))
        if any(len(items) > 64 or tuple in map(type, items) for items in inner):
            raise InputError("is a pickle of nested tuples, not of arrays; save the frames as .npz")

    return load_flat_tuple


_OPCODES: dict[int, Callable[[Any], None]] = dict(pickle._Unpickler.dispatch)
_OPCODES[ord(pickle.BYTEARRAY8)] = _read_bytearray
_OPCODES[ord(pickle.STRING)] = _read_python2_string
for _code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
    _OPCODES[_code] = _flat(_OPCODES[_code])


class _Recorder(pickle._Unpickler):
    """The Python unpickler, since in the C one five damaged bytes can claim tens of gigabytes.

    It is as fast here: a data set is a few thousand opcodes round large blocks of bytes.
    """

    dispatch = _OPCODES

    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module}.{name}"
        if qualified.replace("numpy._core.", "numpy.core.") not in _ALLOWED:
            raise InputError(
                f"is a pickle that asks to run {qualified[:60]!r}, and data files may not run code; "
                "if you trust it, save its arrays as .npz"
            )
        return lambda *args: _Call(name, args)


def load(file: IO[bytes]) -> Any:
    """The pickled object, with a placeholder for each NumPy value; see `plain`."""
    # With "bytes", Python 2's strings are the arrays' buffers as they stand, and are not copied.
    return _Recorder(file, encoding="bytes").load()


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
    """Like `plain`, with bytes decoded."""
    value = plain(value)
    return value.decode() if isinstance(value, bytes) else value


def _dtype(call: _Call) -> np.dtype:
    code = text(call.state[1]) + text(call.args[0])
    if not re.fullmatch(r"[<>|][fiucSU][0-9]{1,4}", code):
        raise InputError("holds an array of Python objects or records; save the frames as float32")
    return np.dtype(code)
