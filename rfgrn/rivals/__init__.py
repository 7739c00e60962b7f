"""External classifiers, as torch modules that a sweep can attack."""

from rfgrn.rivals.rival import Rival, load_onnx

__all__ = ["Rival", "load_onnx"]
