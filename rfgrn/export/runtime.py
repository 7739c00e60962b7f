"""ONNX Runtime, kept from reporting its use to its makers. Import it from here."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read as the library loads

import onnxruntime
from onnxruntime import InferenceSession, RunOptions, SessionOptions

__all__ = ["InferenceSession", "RunOptions", "SessionOptions", "onnxruntime"]
