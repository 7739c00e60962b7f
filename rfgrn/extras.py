"""Optional packages."""

from importlib.util import find_spec

from rfgrn.errors import InputError

# The extras of setup.cfg: the modules that each brings, and what to give pip for them.
_EXTRAS = {
    "dask": (("dask", "distributed"), "dask distributed"),
    "onnx": (("onnx", "onnxruntime"), "onnx onnxruntime"),
    "zmq": (("zmq",), "pyzmq"),
}


def require(extra: str, purpose: str) -> None:
    """Refuse `purpose`, with the command that mends it, unless the extra is installed."""
    modules, packages = _EXTRAS[extra]
    if not all(map(find_spec, modules)):
        raise InputError(f"{purpose} needs the {extra} extra; install it with `pip install {packages}`")
