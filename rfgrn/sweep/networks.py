"""The part of a model that travels to a worker."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.data.dataset import Dataset
from rfgrn.grn.checkpoint import Checkpoint
from rfgrn.radio.names import match_class

_BATCH_VALUES = 1 << 15
_FEWEST = {"frames": 4, "images": 32}  # image networks soon shrink their input


class Network(NamedTuple):
    """A model as attacks see it.

    Attributes
    ----------
    module : nn.Module
        Examples to log probabilities. It is the sweep's own copy, and starts on the CPU.
    numbers : ndarray
        Its output for each of the data's classes, or -1.
    key : str
        A hash of what it computes.
    seconds : float
        What one forward pass of one example took here, on one core.
    """

    module: nn.Module
    numbers: np.ndarray
    key: str
    seconds: float


def network(module: nn.Module, classes: Sequence[object], data: Dataset) -> Network:
    """Weights do not say all that a module does, so its key takes in its answers to a few examples too."""
    x = torch.tensor(data.x[: least_batch(data)])
    with repeatable(0), torch.no_grad():
        answers = module(x)
        started = time.thread_time()
        module(x)
        seconds = (time.thread_time() - started) / len(x)
    numbers, tensors = class_numbers(data, classes), (answers, *module.parameters(), *module.buffers())
    return Network(module, numbers, Checkpoint(None, None, numbers, *map(_bytes, tensors)).key, seconds)


def least_batch(data: Dataset) -> int:
    """How many examples it takes for a pass on one core to cost much more than the call."""
    return max(_FEWEST[data.kind.name], _BATCH_VALUES // math.prod(data.x.shape[1:]))


def class_numbers(data: Dataset, classes: Sequence[object]) -> np.ndarray:
    """The place among `classes` of each of the data's classes, or -1 where there is none."""
    names = [str(label) for label in classes]
    spelled = {name.casefold(): name for name in names} | {name: name for name in names}
    matches = [
        spelled.get(name) or match_class(name, names) or spelled.get(name.casefold())
        for name in map(str, data.classes)
    ]
    return np.array([-1 if match is None else names.index(match) for match in matches])


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """One thread, since their number decides how sums round, and a seed for a rival that draws noise."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _bytes(values: Tensor) -> np.ndarray:
    return values.detach().to_dense().flatten().contiguous().view(torch.uint8).numpy()
