"""Moving frames through a function, a cache-sized batch at a time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rfgrn.data.batches import Result, join_batches, map_fields
from rfgrn.data.rows import Rows, chunks
from rfgrn.data.transforms import unit_power
from rfgrn.devices import examples_per_batch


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
