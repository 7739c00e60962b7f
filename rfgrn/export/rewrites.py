"""Torch operations that ONNX lacks, in terms of those that it has. Each takes torch's own arguments."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Axes = list[int]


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
