"""The processes that `torchrun` started for one training. Without it, a team of one."""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from rfgrn.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE = timedelta(days=7)  # one rank's density fits may take hours; torchrun notices a dead rank itself


@dataclass(frozen=True)
class Team:
    """This process's place. Every rank must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that reports and writes."""
        return self.rank == 0

    def gathered(self, mine: T) -> list[T]:
        """Every rank's value, by rank."""
        everyone: list[Any] = [mine] * self.size
        if self.size > 1:
            dist.all_gather_object(everyone, mine)
        return everyone

    def shared(self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """``list(work(items))``, with each rank doing the work for its part of the items."""
        parts = self.gathered(list(work(items[self.rank :: self.size])))
        return [parts[index % self.size][index // self.size] for index in range(len(items))]

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks, in one exchange."""
        if self.size > 1:
            joined = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            dist.all_reduce(joined)
            for tensor, mean in zip(tensors, joined.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(mean.view(tensor.shape))


def join_team() -> Team:
    """This process's team. On a machine with GPUs, each rank takes its own as the default one."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        return Team()
    if not dist.is_initialized():
        if gpus := torch.cuda.device_count():
            if int(os.environ["LOCAL_WORLD_SIZE"]) > gpus:
                raise InputError(f"this machine has {gpus} GPU(s); give torchrun --nproc-per-node {gpus}")
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=_PATIENCE)
        atexit.register(dist.destroy_process_group)
    return Team(dist.get_rank(), dist.get_world_size())
