"""Moving frames through a function, a cache-sized batch at a time."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rfgrn.data.rows import Rows

_VALUES = {"cpu": 1 << 16, "cuda": 1 << 21}


def as_tensor(frames: np.ndarray, device: torch.device) -> Tensor:
    """A float32 copy on `device`."""
    return torch.tensor(frames, dtype=torch.float32, device=device)


@torch.no_grad()
def map_frames(function: Callable[[Tensor], Tensor], x: Rows, device: torch.device) -> Tensor:
    """``function(x)``, on the CPU at the end. `x` may be on disk, and must not be empty."""
    step = max(1, _VALUES[device.type] // math.prod(x.shape[1:]))
    starts = range(0, x.shape[0], step)
    return torch.cat([function(as_tensor(x[start : start + step], device)).cpu() for start in starts])
