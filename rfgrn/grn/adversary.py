"""Adversarial training that gets an iterated attack for the price of none.

A network trained against one gradient step learns to mislead that step. So an attacked frame stays in
the batch for several training steps, and each backward pass, which the weights need anyway, also gives
its attack the next step (after Shafahi et al. 2019).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.attacks import Budget
from rfgrn.attacks.norms import per_example
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.recipe import Recipe

_RANDOM_START = 0.5  # in radii
_FIRST_STEP, _LAST_STEP = 1.5, 0.5


class Adversary:
    """The frames under attack, with their labels, L2 radii, perturbations and ages in steps."""

    def __init__(self, recipe: Recipe, generator: torch.Generator) -> None:
        self._recipe, self._generator = recipe, generator
        self._pool: list[Tensor] = []

    def recruit(self, frames: Tensor, y: Tensor, logits: Tensor) -> None:
        """Start on some frames of a clean batch: those that the network already names with confidence.

        A frame that is mostly noise has no answer to defend, and this tells those without SNR labels.
        """
        recipe = self._recipe
        p = logits.softmax(1)
        sure = (p.gather(1, y[:, None])[:, 0] > recipe.attack_sel[0]) & (
            p.topk(2).values.sum(1) > recipe.attack_sel[1]
        )
        rows = sure.nonzero()[: 1 + int(recipe.attack_share * len(y) / recipe.attack_steps), 0]
        if not len(rows):
            return
        x, y = frames[rows], y[rows]
        budget = Budget.psr(x, torch.empty(len(x)).uniform_(*recipe.attack_psr_db, generator=self._generator))
        recruits = [x, y, budget.radius, _RANDOM_START * budget.draw(x, self._generator), torch.zeros_like(y)]
        self._pool = (
            [torch.cat(pair) for pair in zip(self._pool, recruits, strict=True)] if self._pool else recruits
        )

    def backward(self, classifier: Classifier, weight: float) -> None:
        """Add the gradient of the attacked frames' summed loss, times `weight`, and advance their attacks."""
        if not self._pool:
            return
        x, y, radius, delta, age = self._pool
        perturbed = (x + delta).requires_grad_()
        (weight * bounded_loss(classifier.logits(perturbed), y, self._recipe.attack_q).sum()).backward()
        assert perturbed.grad is not None

        budget, age = Budget("l2", radius), age + 1
        step = _FIRST_STEP + (_LAST_STEP - _FIRST_STEP) * age / self._recipe.attack_steps
        delta = budget.project(x, delta + per_example(step, x) * budget.full_step(perturbed.grad))
        staying = age < self._recipe.attack_steps
        self._pool = [values[staying] for values in (x, y, radius, delta, age)] if staying.any() else []


def bounded_loss(logits: Tensor, y: Tensor, q: float) -> Tensor:
    """(1 - p^q) / q for the true class's probability p (Zhang and Sabuncu 2018).

    It is cross-entropy while p is near 1, but bounded, so frames that no network could defend do not
    outweigh those that can be. It goes by the log odds, whose gradient survives when p rounds to 1.
    """
    wrong_odds = logits.scatter(1, y[:, None], -torch.inf).logsumexp(1) - logits.gather(1, y[:, None])[:, 0]
    return -torch.expm1(-q * F.softplus(wrong_odds)) / q
