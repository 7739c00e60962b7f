"""Convolution, pooling and normalisation, on tensors of shape (batch, channels, *space)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.rivals.operators.indexing import pad
from rfgrn.rivals.operators.values import Table


@dataclass(frozen=True)
class _Window:
    """A sliding window, with an entry for each spatial axis."""

    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]
    overhang: list[int]  # past the padding, where the count of windows is rounded up

    def padded(self, x: Tensor, fill: float) -> Tensor:
        return pad(x, [0, 0, *self.before, 0, 0, *self.after], fill)

    def overhung(self, x: Tensor, fill: float) -> Tensor:
        return pad(x, [0] * (x.ndim + 2) + self.overhang, fill) if any(self.overhang) else x

    @property
    def suits_torch_pooling(self) -> bool:
        narrow = all(2 * width <= size for width, size in zip(self.before, self.sizes, strict=True))
        return narrow and self.before == self.after and not any(self.overhang)


def _window(
    x: Tensor, kernel_shape: list[int], strides: list[int] | None = None, dilations: list[int] | None = None,
    pads: list[int] | None = None, auto_pad: str = "NOTSET", ceil_mode: int = 0,
) -> _Window:  # fmt: skip
    rank = len(kernel_shape)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    before, after, overhang = pads[:rank], pads[rank:], [0] * rank
    for axis, (length, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        span = (kernel_shape[axis] - 1) * dilations[axis] + 1
        if auto_pad.startswith("SAME"):
            total = max((length - 1) // stride * stride + span - length, 0)
            before[axis] = (total + (auto_pad == "SAME_LOWER")) // 2
            after[axis] = total - before[axis]
        extra = -(length + before[axis] + after[axis] - span) % stride
        if ceil_mode and after[axis] + extra < span:  # no window may start in the padding after
            overhang[axis] = extra
    return _Window(kernel_shape, strides, dilations, before, after, overhang)


def _convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, group: int = 1, **layout: Any
) -> Tensor:
    window = _window(x, **{"kernel_shape": list(weight.shape[2:]), **layout})
    x, padding = (x, window.before) if window.before == window.after else (window.padded(x, 0), 0)
    return getattr(F, f"conv{x.ndim - 2}d")(x, weight, bias, window.strides, padding, window.dilations, group)


def _max_pool(x: Tensor, storage_order: int = 0, **layout: Any) -> Tensor:
    window, pool = _window(x, **layout), getattr(F, f"max_pool{x.ndim - 2}d")
    if window.suits_torch_pooling:
        return pool(x, window.sizes, window.strides, window.before, window.dilations)
    x = window.overhung(window.padded(x, -torch.inf), -torch.inf)
    return pool(x, window.sizes, window.strides, 0, window.dilations)


def _average_pool(x: Tensor, count_include_pad: int = 0, **layout: Any) -> Tensor:
    window, pool = _window(x, **layout), getattr(F, f"avg_pool{x.ndim - 2}d")
    if max(window.dilations) > 1:
        raise NotImplementedError("with dilation")
    if window.suits_torch_pooling:
        return pool(x, window.sizes, window.strides, window.before, count_include_pad=bool(count_include_pad))
    counted = window.padded(x.new_ones(1, 1, *x.shape[2:]), count_include_pad)
    sums, counts = (
        pool(window.overhung(part, 0), window.sizes, window.strides)
        for part in (window.padded(x, 0), counted)
    )
    return sums / counts


def _batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor,
    epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0,
) -> Tensor:  # fmt: skip
    if training_mode:
        raise NotImplementedError("in training mode")
    gain, per_channel = scale * (variance + epsilon).rsqrt(), (-1, *[1] * (x.ndim - 2))
    return torch.addcmul((bias - mean * gain).view(per_channel), x, gain.view(per_channel))


def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    shape = x.shape[axis:]
    return F.layer_norm(x, shape, scale.expand(shape), None if bias is None else bias.expand(shape), epsilon)


TABLE: Table = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax(list(range(2, x.ndim)), keepdim=True),
    "GroupNormalization": lambda x, scale, bias, *, num_groups, epsilon=1e-5, stash_type=1: F.group_norm(
        x, num_groups, scale, bias, epsilon
    ),
    "InstanceNormalization": lambda x, scale, bias, epsilon=1e-5: F.group_norm(
        x, x.shape[1], scale, bias, epsilon
    ),
    "LayerNormalization": _layer_norm,
    "LpNormalization": lambda x, axis=-1, p=2: F.normalize(x, p, axis),
    "LRN": lambda x, *, size, alpha=1e-4, beta=0.75, bias=1: F.local_response_norm(
        x, size, alpha, beta, bias
    ),
    "MaxPool": _max_pool,
}
