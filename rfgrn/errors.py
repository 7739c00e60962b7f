"""The error that users can act on, and the checks of settings and optional packages that raise it."""

from importlib.util import find_spec
from numbers import Integral

# The extras of setup.cfg: the modules that each brings, and what to give pip for them.
_EXTRAS = {
    "dask": (("dask", "distributed"), "dask distributed"),
    "onnx": (("onnx", "onnxruntime"), "onnx onnxruntime"),
    "zmq": (("zmq",), "pyzmq"),
}


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message is one line: cause, then remedy."""


def check_count(least: int, **counts: int) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < least:
            raise InputError(f"{name} is {count!r}; give a whole number of {least} or more")


def require(extra: str, purpose: str) -> None:
    """Refuse `purpose`, with the command that mends it, unless the extra is installed."""
    modules, packages = _EXTRAS[extra]
    if not all(map(find_spec, modules)):
        raise InputError(f"{purpose} needs the {extra} extra; install it with `pip install {packages}`")
