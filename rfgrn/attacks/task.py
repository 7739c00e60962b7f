"""The edge of every attack: arguments checked on the way in, the budget on the way out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import Budget, check_inputs
from rfgrn.attacks.goal import Goal
from rfgrn.attacks.loop import Best, Objective, Probe, backprop
from rfgrn.attacks.model import call, class_scores, count_classes, evaluating
from rfgrn.errors import InputError, check_count


@dataclass(frozen=True, eq=False)
class Task:
    """One call of an attack, with checked arguments."""

    model: nn.Module
    x: Tensor
    budget: Budget
    goal: Goal
    generator: torch.Generator

    @property
    def rows(self) -> Tensor:
        return torch.arange(len(self.x), device=self.x.device)

    @cached_property
    def clean_scores(self) -> Tensor:
        return class_scores(self.model, self.x)

    @cached_property
    def blind(self) -> Tensor:
        """Which examples have had a useless gradient, at any point that `probe` was read at."""
        return torch.zeros_like(self.rows, dtype=torch.bool)

    def probe(self, objective: Objective) -> Probe:
        """The white-box probe of `objective`."""
        return backprop(objective, self.blind)

    def scores(self, inputs: Tensor) -> Tensor:
        """The model's scores for one batch."""
        return call(self.model, inputs)

    def margin(self, inputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The objective whose loss and merit are both the goal's margin."""
        margin = self.goal.margin(self.scores(inputs), rows)
        return margin, margin

    def best_margin(self) -> Best:
        """A record of the highest margin, starting from the clean inputs; done once the goal is met."""
        clean = self.goal.margin(self.clean_scores, self.rows)
        return Best(self.x, clean, self.goal.is_met)

    def result(self, delta: Tensor) -> Tensor:
        """The perturbed inputs, after checking them against the budget."""
        perturbed = self.budget.apply(self.x, delta)
        if broken := int((~self.budget.holds(self.x, perturbed)).sum()):
            raise RuntimeError(f"the attack broke its budget on {broken} of {len(self.x)} examples")
        return perturbed


@contextmanager
def attacking(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    target: ArrayLike | None,
    seed: int,
    confidence: float = 0.0,
) -> Iterator[Task]:
    """Check an attack's arguments, and hold the model in evaluation mode while it runs."""
    check_inputs(x)
    x = x.detach()
    budget.check(x)
    if not confidence >= 0:
        raise InputError(f"confidence is {confidence}; give a margin of zero or more")
    with evaluating(model):
        n_classes = count_classes(model, x)
        labels = _labels(y, "y", x, n_classes)
        if target is not None:
            labels = _labels(target, "target", x, n_classes)
        yield Task(model, x, budget, Goal(labels, target is not None, confidence), seeded(seed, x))


def seeded(seed: int, x: Tensor) -> torch.Generator:
    """A generator on the device of `x`."""
    check_count(0, seed=seed)
    return torch.Generator(x.device).manual_seed(int(seed))


def _labels(values: ArrayLike, name: str, x: Tensor, n_classes: int) -> Tensor:
    remedy = f"give one class index from 0 to {n_classes - 1}, or one for each of the {len(x)} examples"
    try:
        labels = torch.as_tensor(values, device=x.device)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} does not hold numbers; {remedy}") from error
    if labels.is_floating_point() or labels.shape not in ((), (len(x),)):
        raise InputError(f"{name} has type {labels.dtype} and shape {tuple(labels.shape)}; {remedy}")
    labels = labels.long().expand(len(x))
    if labels.min() < 0 or labels.max() >= n_classes:
        raise InputError(f"{name} runs from {labels.min()} to {labels.max()}; {remedy}")
    return labels


def require_l2(budget: Budget, purpose: str) -> None:
    """Refuse a budget in another norm."""
    if budget.norm != "l2":
        raise InputError(f"the budget's norm is {budget.norm!r}; {purpose} needs norm='l2'")
