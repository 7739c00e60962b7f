"""Operators that make, reshape, select and rearrange tensors."""

from itertools import repeat
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.rivals.operators.values import Ints, Table, ints, is_mapped


def _constant(**one_attribute: Any) -> Tensor:
    return torch.as_tensor(*one_attribute.values())


def _filled(shape: Tensor, value: Tensor | None = None) -> Tensor:
    fill = torch.zeros(()) if value is None else value.reshape(())
    return fill.to(shape.device).expand(ints(shape))


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    axis %= x.ndim
    if indices.ndim == 0 and not is_mapped(indices):
        return x.select(axis, int(indices))
    chosen = x.index_select(axis, indices.reshape(-1) % x.shape[axis])
    return chosen.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    shared = [
        torch.arange(size, device=x.device).view(-1, *[1] * (indices.ndim - 2 - axis))
        for axis, size in enumerate(x.shape[:batch_dims])
    ]
    return x[(*shared, *indices.unbind(-1))]


def pad(
    x: Tensor,
    pads: Ints,
    value: Tensor | float | None = None,
    axes: Ints | None = None,
    mode: str = "constant",
) -> Tensor:
    """`pads` has the widths before each axis, and then the widths after."""
    pads, axes = ints(pads), ints(axes) or range(x.ndim)
    widths = {axis % x.ndim: (pads[at], pads[at + len(axes)]) for at, axis in enumerate(axes)}
    if mode == "constant":
        last_first = [width for axis in reversed(range(x.ndim)) for width in widths.get(axis, (0, 0))]
        return F.pad(x, last_first, value=0 if value is None else float(value))
    for axis, (before, after) in widths.items():
        if before or after:
            size = x.shape[axis]
            at = torch.arange(-before, size + after, device=x.device)
            mirrored = size - 1 - (at % max(2 * size - 2, 1) - size + 1).abs()
            x = x.index_select(
                axis, {"edge": at.clamp(0, size - 1), "reflect": mirrored, "wrap": at % size}[mode]
            )
    return x


def _range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    return torch.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype, device=start.device)


def _reshape(x: Tensor, shape: Ints, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(ints(shape))])


def _reverse_sequence(x: Tensor, lengths: Tensor, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    time = torch.arange(x.shape[time_axis], device=x.device)[:, None]
    order = torch.where(time < lengths, lengths - 1 - time, time).movedim(0, time_axis)
    return x.gather(time_axis, order.view(*order.shape, *[1] * (x.ndim - 2)).expand(x.shape))


def _scatter(x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none") -> Tensor:
    scatter = {"none": torch.scatter, "add": torch.scatter_add}[reduction]
    return scatter(x, axis, indices.long() % x.shape[axis], updates)


def _slice(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    cuts = zip(ints(axes) or range(x.ndim), ints(starts), ints(ends), ints(steps) or repeat(1), strict=False)
    for axis, *cut in cuts:
        kept = range(x.shape[axis])[slice(*cut)]
        if kept.step > 0:
            x = x[(slice(None),) * (axis % x.ndim) + (slice(kept.start, kept.stop, kept.step),)]
        else:  # torch has no views that run backwards
            x = x.index_select(axis, torch.tensor(kept, dtype=torch.long, device=x.device))
    return x


def _split(x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int) -> tuple[Tensor, ...]:
    return x.split(ints(split) or -(-x.shape[axis] // num_outputs), axis)


def _unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    axes = ints(axes)
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


TABLE: Table = {
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, ints(shape))),
    "Flatten": lambda x, axis=1: x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:])),
    "Gather": _gather,
    "GatherElements": lambda x, indices, axis=0: x.gather(axis, indices.long() % x.shape[axis]),
    "GatherND": _gather_nd,
    "Pad": pad,
    "Range": _range,
    "Reshape": _reshape,
    "ReverseSequence": _reverse_sequence,
    "ScatterElements": _scatter,
    "ScatterND": lambda x, indices, updates, reduction="none": x.index_put(
        indices.unbind(-1), updates, accumulate={"none": False, "add": True}[reduction]
    ),
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.long, device=x.device),
    "Size": lambda x: torch.tensor(x.numel(), device=x.device),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(ints(axes)),
    "Tile": lambda x, repeats: x.repeat(ints(repeats)),
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Trilu": lambda x, k=0, upper=1: x.triu(int(k)) if upper else x.tril(int(k)),
    "Unsqueeze": _unsqueeze,
}
