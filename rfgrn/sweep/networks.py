"""The part of a model that travels to a worker."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.checkpoint import fingerprint
from rfgrn.data.dataset import Dataset
from rfgrn.devices import one_torch_thread
from rfgrn.radio.names import UNKNOWN, family, match_class

_BATCH_VALUES = 1 << 15
_FEWEST = {"frames": 4, "images": 32}  # image networks soon shrink their input


class AttackTarget(NamedTuple):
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


class Families(nn.Module):
    """A classifier of families: the log of the sum of each family's class probabilities.

    Attributes
    ----------
    names : list of str
        A class of no known family is a family of its own.
    of_class : ndarray
        The place in `names` of each class's family.
    """

    others: Tensor

    def __init__(self, classifier: nn.Module, classes: Sequence[object]) -> None:
        super().__init__()
        families = [name if family(name) == UNKNOWN else family(name) for name in map(str, classes)]
        names, self.of_class = np.unique(families, return_inverse=True)
        self.classifier, self.names = classifier, names.tolist()
        self.register_buffer("others", torch.tensor(self.of_class != np.arange(len(names))[:, None]))

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(x)[:, None].masked_fill(self.others, -torch.inf).logsumexp(2)


def attack_target(module: nn.Module, classes: Sequence[object], data: Dataset) -> AttackTarget:
    """`module` as attacks see it. Weights do not say all that it does, so its key covers its outputs too."""
    x = torch.tensor(data.x[np.linspace(0, len(data) - 1, least_batch(data), dtype=int)])
    with repeatable(0):
        behaviour, started = _behaviour(module, x), time.thread_time()
        with torch.no_grad():
            module(x)
        seconds = (time.thread_time() - started) / len(x)
    numbers, tensors = class_numbers(data, classes), (*behaviour, *module.parameters(), *module.buffers())
    return AttackTarget(module, numbers, fingerprint(None, numbers, *map(_bytes, tensors)), seconds)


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
    """One thread, and a seed for an external model that draws noise."""
    with one_torch_thread(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@torch.enable_grad()
def _behaviour(module: nn.Module, x: Tensor) -> list[Tensor]:
    """Its scores and their gradient, if it has one. Noise on half of `x` wakes a defence such as a clip."""
    x = x.clone()
    x[1::2] += x[1::2].abs().amax() * torch.randn_like(x[1::2])
    scores = module(x.requires_grad_())
    with suppress(RuntimeError):
        return [scores, *torch.autograd.grad((scores * torch.randn_like(scores)).sum(), x)]
    return [scores]


def _bytes(values: Tensor) -> np.ndarray:
    return values.detach().to_dense().flatten().contiguous().view(torch.uint8).numpy()
