"""A whole model as ONNX, traced from the very code that scores."""

from importlib import import_module
from typing import Any

# Resolved on first use, since running an ONNX file needs none of the exporter.
_HOMES = {
    "export_onnx": "rfgrn.export.onnx_file",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
