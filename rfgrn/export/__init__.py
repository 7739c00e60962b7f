"""A whole model as ONNX, traced from the very code that scores."""

from rfgrn.lazy import exports

_HOMES = {
    "export_onnx": "rfgrn.export.onnx_file",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
