"""Torch operations that ONNX lacks, in terms of those that it has. Each takes torch's own arguments."""

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Axes = list[int]

_FFT_WIDTH = 64
_LINEAR = (
    "cat", "clone", "constant_pad_nd", "flatten", "gather", "index", "neg", "permute", "select", "slice",
    "sum", "unflatten", "unsqueeze", "zeros_like",
)  # fmt: skip


def _rearranged(x: Tensor, axis: int, rearrange: Callable[[Tensor], Tensor]) -> Tensor:
    """Do to one axis of `x` what `rearrange` does to a row of indices."""
    return x[(slice(None),) * (axis % x.ndim) + (rearrange(torch.arange(x.shape[axis])),)]


def _mapped(x: Tensor, linear_map: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """A linear function of the last axis, as a product with its matrix."""
    return x @ linear_map(torch.eye(x.shape[-1])[None], *arguments)[0]


def _adaptive_pool(x: Tensor, sizes: Axes) -> Tensor:
    rows = _mapped(x, F.adaptive_avg_pool1d, sizes[-1])
    return rows if len(sizes) == 1 else _adaptive_pool(rows.mT, sizes[:1]).mT


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    half_turn = torch.pi - 2 * torch.pi * (1 / y < 0)  # the reciprocal tells -0 from 0
    return (y / x).nan_to_num().atan() + half_turn * (x < 0)


def _inverse(matrices: Tensor) -> Tensor:
    """Gauss-Jordan elimination without pivoting, which is stable for positive definite matrices only."""
    size = matrices.shape[-1]
    identity = torch.eye(size)
    both = torch.cat([matrices, torch.zeros_like(matrices) + identity], dim=-1)
    for k in range(size):
        row = both[..., k : k + 1, :] / both[..., k : k + 1, k : k + 1].real
        both = both - (both[..., k : k + 1] - identity[:, k : k + 1]) * row
    return both[..., size:]


def _logsumexp(x: Tensor, axes: Axes, keepdim: bool = False) -> Tensor:
    """ONNX's own need not take out the peak, and log densities would underflow."""
    return (x - x.amax(axes, keepdim=True)).exp().sum(axes, keepdim).log() + x.amax(axes, keepdim)


def _real_fft(x: Tensor, size: int | None = None) -> Tensor:
    spectrum = torch.fft.fft(torch.complex(x, torch.zeros_like(x)), size)
    return spectrum[..., : spectrum.shape[-1] // 2 + 1]


def _split(x: Tensor, sizes: Axes, axis: int = 0) -> list[Tensor]:
    return [torch.ops.aten.slice(x, axis, *ends) for ends in pairwise(accumulate(sizes, initial=0))]


def _transpose(x: Tensor, first: int, second: int) -> Tensor:
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return x.permute(axes)


REWRITES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("alias", "contiguous", "detach"), lambda x, **layout: x.clone()),
    **dict.fromkeys(("adaptive_avg_pool1d", "adaptive_avg_pool2d"), _adaptive_pool),
    "addcmul": lambda x, first, second, value=1: x + value * first * second,
    "any": lambda x, axis, keepdim=False: x.float().amax(axis, keepdim) > 0,
    "atan2": _atan2,
    "clamp": lambda x, low, high: x.clamp_min(low).clamp_max(high),
    "fft_rfft": _real_fft,
    "flip": lambda x, axes: _rearranged(x, axes[0], lambda row: row.flip(0)),
    "floor_divide": lambda x, divisor: (x / divisor).floor().to(x.dtype),
    "gelu": lambda x: x * ((x / 2**0.5).erf() + 1) * 0.5,
    "linalg_inv": _inverse,
    "linear": lambda x, weight, bias=None: x @ weight.T if bias is None else x @ weight.T + bias,
    "logsumexp": _logsumexp,
    "max": lambda x, axis, keepdim=False: (x.amax(axis, keepdim), x.argmax(axis, keepdim)),
    "nan_to_num": lambda x: x.masked_fill(x.isnan(), 0).clamp(
        torch.finfo(x.dtype).min, torch.finfo(x.dtype).max
    ),
    "ne": lambda x, other: (x == other).logical_not(),
    "repeat_interleave": lambda x, times, axis: _rearranged(
        x, axis, lambda row: row.repeat_interleave(times)
    ),
    "roll": lambda x, shifts, axes: _rearranged(x, axes[0], lambda row: row.roll(shifts)),
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "rsub": lambda x, other: -x + other,
    "silu": lambda x: x * x.sigmoid(),
    "split": lambda x, size, axis=0: _split(x, [size] * -(-x.shape[axis] // size), axis),
    "split_with_sizes": _split,
    "square": lambda x: x * x,
    "stack": lambda parts, axis=0: torch.cat([part.unsqueeze(axis) for part in parts], axis),
    "transpose": _transpose,
    "unbind": lambda x, axis=0: [x.select(axis, index) for index in range(x.shape[axis])],
    "unfold": lambda x, axis, *window: _rearranged(x, axis, lambda row: row.unfold(0, *window)).movedim(
        axis % x.ndim + 1, -1
    ),
    "upsample_linear1d": lambda x, *how: _mapped(x, torch.ops.aten.upsample_linear1d.vec, *how),
}


# Complex operations in terms of real and imaginary parts, since ONNX has no complex arithmetic.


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
