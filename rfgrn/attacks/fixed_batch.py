"""Attacking a module that works at one batch size only."""

import torch
from torch import Tensor, nn

from rfgrn.errors import check_count


class FixedBatch(nn.Module):
    """`module` for any number of examples, which it is given `size` at a time.

    Copies of the last example fill up the last batch.
    """

    def __init__(self, module: nn.Module, size: int) -> None:
        super().__init__()
        check_count(1, size=size)
        self.module, self.size = module, size

    def forward(self, x: Tensor) -> Tensor:
        scores = [self.module(batch.clone()).reshape(self.size, -1) for batch in full_batches(x, self.size)]
        return torch.cat(scores)[: len(x)]


def full_batches(x: Tensor, size: int) -> Tensor:
    """`x` as (count, size, ...), filled up with copies of its last example."""
    return torch.cat([x, x[-1:].expand(-len(x) % size, *x.shape[1:])]).unflatten(0, (-1, size))
