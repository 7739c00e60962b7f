"""ONNX's values in torch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

Ints = Tensor | Sequence[int]
Table = dict[str, Callable[..., Any]]


def ints(values: Ints | None) -> list[int]:
    """Axes or sizes, whether they came as an input, as an attribute or not at all."""
    return values.reshape(-1).tolist() if isinstance(values, Tensor) else list(values or ())


def is_mapped(values: Tensor) -> bool:
    """Whether `torch.vmap` has wrapped this tensor."""
    return torch.func.debug_unwrap(values) is not values


def as_tensor(stored: TensorProto) -> Tensor:
    """A stored tensor, in the type that we compute in."""
    return torch.from_numpy(numpy_helper.to_array(stored).astype(_widened(stored.data_type)))


def torch_dtype(onnx_type: int) -> torch.dtype:
    """The type that we compute in."""
    return torch.from_numpy(np.empty(0, _widened(onnx_type))).dtype


def _widened(onnx_type: int) -> np.dtype:
    """Small gradients underflow in half precision, which would pass for robustness."""
    return helper.tensor_dtype_to_np_dtype(
        TensorProto.FLOAT if onnx_type == TensorProto.FLOAT16 else onnx_type
    )
