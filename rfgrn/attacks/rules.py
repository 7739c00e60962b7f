"""Step rules. Every step is a share of the budget's radius, so the inputs' scale never matters."""

import math

import torch
from torch import Tensor

from rfgrn.attacks.budget import Budget
from rfgrn.attacks.loop import Reading, Rule
from rfgrn.attacks.norms import per_example


def fixed_step(size: float) -> Rule:
    """Steepest ascent by `size` radii."""
    return lambda step, reading, rows, budget: size * budget.full_step(reading.gradient)


def falling_step(size: float, steps: int) -> Rule:
    """Steepest ascent by a step that falls from `size` radii to zero: for losses too noisy to adapt to."""
    return lambda step, reading, rows, budget: (
        size * _cosine(step, steps) * budget.full_step(reading.gradient)
    )


class AdaptiveStep:
    """Steepest ascent with a step size for each example.

    The size starts at the ball's diameter and falls along a cosine, so that a run first explores and
    then settles. Under that ceiling it is cut where the loss fell, and grows back where it rose.
    """

    CUT = 0.6
    GROWTH = 1.2

    def __init__(self, x: Tensor, steps: int) -> None:
        self.steps = steps
        self.share = x.new_ones(len(x))
        self.loss = x.new_full((len(x),), -math.inf)

    def __call__(self, step: int, reading: Reading, rows: Tensor, budget: Budget) -> Tensor:
        rose = reading.loss > self.loss[rows]
        share = (self.share[rows] * torch.where(rose, self.GROWTH, self.CUT)).clamp(max=1)
        self.loss[rows], self.share[rows] = reading.loss.to(share.dtype), share
        ceiling = 2 * _cosine(step, self.steps)
        return budget.full_step(reading.gradient) * per_example(ceiling * share, reading.gradient)


def _cosine(step: int, steps: int) -> float:
    return (1 + math.cos(math.pi * step / steps)) / 2
