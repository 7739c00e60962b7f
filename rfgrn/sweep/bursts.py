"""Budgets for tuned frames, which end in padding that no attacker can reach.

A mask lets bursts of all lengths share a batch. One at a time, each would cost about four times as much.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from rfgrn.attacks import Budget
from rfgrn.attacks.spectrum import filtered
from rfgrn.grn.readers import own_lengths


@dataclass(frozen=True, eq=False)
class BurstBudget(Budget):
    """A `Budget` within the first `lengths` samples of each frame. A `band` has as many bins, then zeros."""

    lengths: Tensor = field(kw_only=True)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(super().__getitem__(rows), lengths=self.lengths[rows])

    def in_band(self, delta: Tensor) -> Tensor:
        """The part of `delta` that lies within the burst, and in its band if it has one."""
        if self.band is None:
            return delta * (torch.arange(delta.shape[2], device=delta.device) < self.lengths[:, None, None])
        kept = torch.zeros_like(delta)
        for rows, length in by_length(self.lengths):
            kept[rows, :, :length] = filtered(delta[rows, :, :length], self.band[rows, :length])
        return kept


def for_bursts(budget_of: Callable[[Tensor], Budget], x: Tensor) -> Budget:
    """The budgets that the frames `x` would get without their padding."""
    lengths = own_lengths(x)
    if (lengths == x.shape[2]).all():
        return budget_of(x)
    radius = torch.empty(len(x), dtype=torch.float64, device=x.device)
    band = torch.zeros_like(x[:, 0], dtype=torch.bool)
    for rows, length in by_length(lengths):
        own = budget_of(x[rows, :, :length])
        radius[rows] = own.radius
        if own.band is not None:
            band[rows, :length] = own.band
    return BurstBudget(own.norm, radius, band=None if own.band is None else band, lengths=lengths)


def by_length(lengths: Tensor) -> Iterator[tuple[Tensor, int]]:
    """A mask of the frames of each length, and that length."""
    return ((lengths == length, length) for length in lengths.unique().tolist())
