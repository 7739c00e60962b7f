"""The processes that `torchrun` started for one training. Without it, a team of one.

Ranks exchange CPU tensors through Gloo, on GPUs too: the networks are small, and under NCCL a rank whose
partner has died waits out the whole timeout.
"""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from rfgrn.errors import InputError

_PATIENCE = timedelta(days=7)  # one rank's density fits may take hours; a dead rank is noticed at once


@dataclass(frozen=True)
class Team:
    """This process's place. Every rank must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that reports and writes."""
        return self.rank == 0

    def gathered[T](self, mine: T) -> list[T]:
        """Every rank's value, by rank."""
        everyone: list[Any] = [mine] * self.size
        self._exchange(dist.all_gather_object, everyone, mine)
        return everyone

    def from_leader[T](self, mine: T) -> T:
        """The leader's value."""
        self._exchange(dist.broadcast_object_list, box := [mine])
        return box[0]

    def shared[T, R](self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """``list(work(items))``, with each rank doing the work for its part of the items."""
        parts = self.gathered(list(work(items[self.rank :: self.size])))
        return [parts[index % self.size][index // self.size] for index in range(len(items))]

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks, in one exchange."""
        if self.size > 1:
            joined = torch.cat([tensor.flatten() for tensor in tensors]).cpu() / self.size
            self._exchange(dist.all_reduce, joined)
            means = joined.to(tensors[0].device).split([tensor.numel() for tensor in tensors])
            for tensor, mean in zip(tensors, means, strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def follow(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by the leader's."""
        if self.size > 1:
            for tensor, model in zip(tensors, self.from_leader([t.cpu() for t in tensors]), strict=True):
                tensor.copy_(model)

    def _exchange(self, collective: Callable[..., object], *arguments: object) -> None:
        if self.size == 1:
            return
        try:
            collective(*arguments)
        except RuntimeError as error:
            if "gloo" not in str(error):  # its errors have no type of their own
                raise
            raise InputError(
                f"rank {self.rank}: another rank has stopped; mend what that reported, and run this again"
            ) from error


def join_team() -> Team:
    """This process's team. A machine's GPUs are dealt out to its ranks, as their default ones."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        return Team()
    if not dist.is_initialized():
        if gpus := torch.cuda.device_count():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
        dist.init_process_group("gloo", timeout=_PATIENCE)
        atexit.register(dist.destroy_process_group)
    return Team(dist.get_rank(), dist.get_world_size())
