"""Complex operations in terms of real and imaginary parts, since ONNX has no complex arithmetic."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

_FFT_WIDTH = 64
_LINEAR = (
    "cat", "clone", "constant_pad_nd", "flatten", "gather", "index", "neg", "permute", "select", "slice",
    "sum", "unflatten", "unsqueeze", "zeros_like",
)  # fmt: skip


def is_complex(operand: Any) -> bool:
    """Whether an argument of an operation is a complex tensor."""
    return isinstance(operand, Tensor) and operand.is_complex()


def _linear(name: str, z: Tensor | list[Tensor], *arguments: Any, **options: Any) -> Tensor:
    """An operation that treats both parts alike."""
    parts = ([*map(part, z)] if isinstance(z, list) else part(z) for part in (torch.real, torch.imag))
    return torch.complex(*(getattr(torch.ops.aten, name)(part, *arguments, **options) for part in parts))


def _sum(combine: Callable[[Any, Any], Tensor], a: Any, b: Any) -> Tensor:
    first, second = (z.imag if is_complex(z) else z * 0 for z in (a, b))
    return torch.complex(combine(a.real, b.real), combine(first, second))


def _product(times: Callable[[Any, Any], Tensor], a: Any, b: Any) -> Tensor:
    if not is_complex(a):
        return torch.complex(times(a, b.real), times(a, b.imag))
    if not is_complex(b):
        return torch.complex(times(a.real, b), times(a.imag, b))
    return torch.complex(
        times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real)
    )


def _fourier(z: Tensor, axes: list[int], scaling: int, forward: bool) -> Tensor:
    """One Cooley-Tukey step along the last axis, as two matrix products.

    ONNX Runtime's own DFT is slower, and keeps only three digits unless the size is a power of two.
    """
    if axes != [z.ndim - 1]:
        raise NotImplementedError("an FFT along an inner axis has no translation")
    size, sign = z.shape[-1], -1 if forward else 1
    width = math.gcd(size, _FFT_WIDTH)
    height = size // width

    def roots(rows: int, columns: int, period: int) -> Tensor:
        turns = torch.outer(torch.arange(rows), torch.arange(columns)).double() / period
        return (sign * 2j * torch.pi * turns).exp().to(z.dtype)

    down = roots(height, height, height) @ z.unflatten(-1, (height, width))
    across = (down * roots(height, width, size)) @ (roots(width, width, width) / size ** (scaling / 2))
    return across.mT.flatten(-2)


COMPLEX: dict[str, Callable[..., Tensor]] = {
    **{name: partial(_linear, name) for name in _LINEAR},
    "_conj": lambda z: torch.complex(z.real, -z.imag),
    "_fft_c2c": _fourier,
    "abs": lambda z: (z.real.square() + z.imag.square()).sqrt(),
    "add": partial(_sum, operator.add),
    "div": lambda z, real_divisor: torch.complex(z.real / real_divisor, z.imag / real_divisor),
    "matmul": partial(_product, operator.matmul),
    "mul": partial(_product, operator.mul),
    "sub": partial(_sum, operator.sub),
    "view_as_complex": lambda pairs: torch.complex(*pairs.unbind(-1)),
    "view_as_real": lambda z: torch.stack([z.real, z.imag], dim=-1),
}
