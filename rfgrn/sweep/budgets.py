"""A sweep's attack budgets, in the unit that suits its kind of example. A `level` is one of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.attacks.budget import Linf, filtered
from rfgrn.data.batches import unit_power_bounds
from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import RowSubset
from rfgrn.data.transforms import own_lengths
from rfgrn.sweep.settings import ATTACKS, Settings

_RANGE_VALUES = 1 << 26  # the range of a larger set is that of frames evenly spaced through it


class PowerBudgets:
    """For frames: perturbation power over received power, in dB.

    Attributes
    ----------
    headline : float
        The level that summaries quote.
    paper : list of (level, eps)
        What the paper's step comes to. Sign attacks run there too.
    snr_curve_level : float or None
        For the figure against SNR; None is the paper's.
    unbounded : float
        Enough to replace each example by any other.
    """

    column, short, label, strength = "psr_db", "PSR", "PSR (dB)", "power"
    meaning = "PSR is the perturbation's power over the received power, signal plus noise."
    unbounded, unbounded_text = 6.0, "more power than the frames have"
    titles = ATTACKS
    snr_curve_level: float | None = None
    similarity = None

    def __init__(self, settings: Settings, data: Dataset | None = None) -> None:
        """Without `data`, the frames are tuned ones and the paper's step is left out."""
        self.levels, self._in_band = settings.psr_db, settings.in_band
        self.headline = min(self.levels, key=lambda psr_db: abs(psr_db + 20))
        self._padded, self.paper = data is None or data.kind.padded, list[tuple[float, float]]()
        if data is None:
            return
        (eps,) = settings.eps
        x = RowSubset(data.x, np.arange(0, len(data), -(-math.prod(data.x.shape) // _RANGE_VALUES)))
        # At unit power, a step of this size in both I and Q has a PSR of 2 step².
        step = eps * np.ptp(unit_power_bounds(x, torch.device("cpu")))
        self.paper = [(round(10 * math.log10(2 * step**2), 2), eps)]

    def budget(self, x: Tensor, level: float, *, signs: bool = False) -> Budget:
        """Signs are never in band, so there a sign attack follows the filtered gradient instead."""
        in_band = self._in_band
        norm = "linf" if signs and not in_band else "l2"
        return self._reachable(partial(Budget.psr, psr_db=level, norm=norm, in_band=in_band), x)

    def unbounded_budget(self, x: Tensor) -> Budget:
        """In every band."""
        return self._reachable(partial(Budget.psr, psr_db=self.unbounded), x)

    def used(self, x: Tensor, perturbed: Tensor) -> Tensor:
        """The level of each perturbation."""
        return attacks.psr_db(x, perturbed)

    def position(self, level: float) -> float:
        """Where a level lies on a figure's axis."""
        return level

    def number(self, level: float) -> str:
        """A level on that axis."""
        return f"{level:g}"

    def text(self, level: float) -> str:
        """A level in a sentence."""
        return f"{level:g} dB PSR"

    def _reachable(self, budget_of: Callable[[Tensor], Budget], x: Tensor) -> Budget:
        return for_bursts(budget_of, x) if self._padded else budget_of(x)


class PixelBudgets:
    """For images: the largest change to any pixel, with white as 1. Members are as in `PowerBudgets`."""

    column, short, label, strength = "eps", "eps", "eps", "size"
    meaning = "The budget eps is the largest change to any pixel, with black at 0 and white at 1."
    unbounded, unbounded_text = 0.5, "enough to turn every image grey"
    titles = ATTACKS | {"fgsm-surrogate": "FGSM from a surrogate"}
    similarity = staticmethod(attacks.ssim)

    def __init__(self, settings: Settings, data: Dataset | None = None) -> None:
        self.levels = settings.eps
        self.headline = self.snr_curve_level = min(self.levels, key=lambda eps: abs(eps - 8 / 255))
        self.paper: list[tuple[float, float]] = []

    def budget(self, x: Tensor, level: float, *, signs: bool = False) -> Budget:
        return Budget.eps(x, level)

    def unbounded_budget(self, x: Tensor) -> Budget:
        return self.budget(x, self.unbounded)

    def used(self, x: Tensor, perturbed: Tensor) -> Tensor:
        return Linf.size(perturbed - x)

    def position(self, level: float) -> float:
        return math.log(level)

    def number(self, level: float) -> str:
        grey_levels = round(255 * level, 6)
        return f"{grey_levels:g}/255" if grey_levels.is_integer() else f"{level:.3g}"

    def text(self, level: float) -> str:
        return f"eps {self.number(level)}"


Budgets = PowerBudgets | PixelBudgets
BUDGETS: dict[str, type[Budgets]] = {"frames": PowerBudgets, "images": PixelBudgets}


@dataclass(frozen=True, eq=False)
class _BurstBudget(Budget):
    """A `Budget` within the first `lengths` samples of each frame. A `band` has as many bins, then zeros.

    Tuned frames end in padding that no attacker can reach. A mask lets bursts of all lengths share a batch;
    one at a time, each would cost about four times as much.
    """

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
    return _BurstBudget(own.norm, radius, band=None if own.band is None else band, lengths=lengths)


def by_length(lengths: Tensor) -> Iterator[tuple[Tensor, int]]:
    """A mask of the frames of each length, and that length."""
    return ((lengths == length, length) for length in lengths.unique().tolist())
