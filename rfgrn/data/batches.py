"""Running a function a cache-sized batch at a time, and joining its results."""

from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor

from rfgrn.data.rows import Rows, chunks
from rfgrn.data.transforms import unit_power
from rfgrn.devices import examples_per_batch

type Result = Tensor | tuple[Tensor, ...]  # a tensor or a named tuple of them, with a row for each example


def map_fields[T: Result](function: Callable[..., Tensor], first: T, *others: T) -> T:
    """`function` of some tensors, or of the corresponding fields of some named tuples."""
    if isinstance(first, Tensor):
        return cast(T, function(first, *others))
    return type(first)(*map(function, first, *others, strict=True))


def join_batches[T: Result](results: Iterable[T], n_rows: int) -> T:
    """The results of one or more batches, joined along axis 0.

    Each is copied as it comes. Kept apart, they would pin the freed activations between them in the heap.
    """
    start = 0
    for result in results:
        if not start:
            joined = map_fields(lambda values: values.new_empty(n_rows, *values.shape[1:]), result)
        stop = start + len(result if isinstance(result, Tensor) else result[0])
        map_fields(lambda whole, part: whole[start:stop].copy_(part), joined, result)  # noqa: B023
        start = stop
    return joined


def as_tensor(frames: np.ndarray, device: torch.device) -> Tensor:
    """A float32 copy on `device`."""
    return torch.tensor(frames, dtype=torch.float32, device=device)


@torch.no_grad()
def map_frames[T: Result](function: Callable[[Tensor], T], x: Rows, device: torch.device) -> T:
    """``function(x)``, a row for each example, on the CPU. `x` may be on disk, and must not be empty."""
    batches = chunks(x, examples_per_batch(x.shape[1:], device))
    return join_batches((map_fields(Tensor.cpu, function(as_tensor(b, device))) for b in batches), x.shape[0])


def unit_power_bounds(x: Rows, device: torch.device) -> tuple[float, float]:
    """The lowest and highest value of any frame at unit power: what the paper's scaling makes 0 and 1."""
    extremes = map_frames(
        lambda frames: torch.stack(unit_power(frames).flatten(1).aminmax(dim=1), 1), x, device
    )
    return extremes.min().item(), extremes.max().item()
