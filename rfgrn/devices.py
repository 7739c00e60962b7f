"""Choosing where torch computes, and on how much at once."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from rfgrn.errors import InputError

# Input values a batch. On a CPU the activations should stay in the cache; a GPU wants to be kept full.
_CPU_BATCH_VALUES, _GPU_BATCH_VALUES = 1 << 16, 1 << 21
_FEWEST = 32  # under this many examples, the cost of each call outweighs that of missing the cache
_MOST_EXCESS = 4  # times the usual values, to reach that many

# glibc hands a batch's activations back to the kernel at every step, and faulting them in again takes
# a quarter of the time. Freeing one untouched block of nearly 32 MiB raises its thresholds for good.
np.empty(2**25 - 2**16, np.uint8)


def choose_device(name: str | None) -> torch.device:
    """The named device or, for None, a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = str(name).lower()
    if name not in usable and f"{name}:0" not in usable:
        raise InputError(f"device {name!r} is not available here; use {' or '.join(usable)}")
    return torch.device(name)


def examples_per_batch(shape: tuple[int, ...], device: torch.device) -> int:
    """How many examples of this shape to give a model at once, outside training."""
    usual = (_CPU_BATCH_VALUES if device.type == "cpu" else _GPU_BATCH_VALUES) / math.prod(shape)
    return int(max(1, usual, min(_FEWEST, _MOST_EXCESS * usual)))


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For results that repeat: the number of torch's threads decides how its sums round."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
