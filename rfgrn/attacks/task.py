"""The edge of every attack: arguments checked on the way in, the budget on the way out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import Budget, check_inputs
from rfgrn.attacks.loop import Best, Objective, Probe, backprop
from rfgrn.attacks.model import call, class_scores, count_classes, evaluating
from rfgrn.errors import InputError, check_count

_CLEARANCE = 1e-3  # in score units: a decision won by less could flip back with another batch's rounding


@dataclass(frozen=True, eq=False)
class Goal:
    """Lose each example's label its lead or, if `targeted`, win it the lead, by at least `confidence`.

    Each method takes the scores, of shape (m, n_classes), of the examples `rows`, and returns shape (m,).
    """

    labels: Tensor
    targeted: bool = False
    confidence: float = 0.0

    def margin(self, scores: Tensor, rows: Tensor) -> Tensor:
        """The gap between the label and its best rival, positive where the model is fooled.

        Scores of NaN name no class, so they lose the label its lead, and never win it.
        """
        own, rivals = self._split(scores, rows)
        return self._towards((rivals.amax(1) - own).masked_fill(scores.isnan().any(1), torch.inf))

    def log_odds(self, scores: Tensor, rows: Tensor) -> Tensor:
        """The log odds between the label and all rivals together.

        Cross-entropy is the softplus of this, so the two gradients point the same way, but this one
        keeps its size where the softmax saturates.
        """
        own, rivals = self._split(scores, rows)
        return self._towards(rivals.logsumexp(1) - own)

    def excess(self, margin: Tensor) -> Tensor:
        """How far a margin is past the goal: positive once the attack may stop."""
        return margin - (self.confidence + _CLEARANCE)

    def is_met(self, margin: Tensor) -> Tensor:
        """Whether an attack may stop at each margin."""
        return self.excess(margin) > 0

    def _split(self, scores: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        labels = self.labels[rows, None]
        return scores.gather(1, labels)[:, 0], scores.scatter(1, labels, -torch.inf)

    def _towards(self, deficit: Tensor) -> Tensor:
        return -deficit if self.targeted else deficit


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
