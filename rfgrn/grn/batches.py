"""Moving frames through a function, a cache-sized batch at a time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rfgrn.data.rows import Rows, chunks
from rfgrn.data.transforms import unit_power
from rfgrn.devices import examples_per_batch


def as_tensor(frames: np.ndarray, device: torch.device) -> Tensor:
    """A float32 copy on `device`."""
    return torch.tensor(frames, dtype=torch.float32, device=device)


@torch.no_grad()
def map_frames(function: Callable[[Tensor], Tensor], x: Rows, device: torch.device) -> Tensor:
    """``function(x)``, a row for each example, on the CPU. `x` may be on disk, and must not be empty."""
    step = examples_per_batch(x.shape[1:], device)
    for index, batch in enumerate(chunks(x, step)):
        values = function(as_tensor(batch, device)).cpu()
        if not index:  # results kept one by one would pin the freed activations between them in the heap
            result = values.new_empty(x.shape[0], *values.shape[1:])
        result[index * step : (index + 1) * step] = values
    return result


def unit_power_bounds(x: Rows, device: torch.device) -> tuple[float, float]:
    """The lowest and highest value of any frame at unit power: what the paper's scaling makes 0 and 1."""
    extremes = map_frames(
        lambda frames: torch.stack(unit_power(frames).flatten(1).aminmax(dim=1), 1), x, device
    )
    return extremes.min().item(), extremes.max().item()
