"""Adversarial training that gets an iterated attack at the price of a one-step one.

A network trained against one gradient step learns to mislead that step. So an attacked frame stays in
the batch for several training steps, and each backward pass, which the weights need anyway, also gives
its attack the next step (after Shafahi et al. 2019).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.attacks import Budget
from rfgrn.attacks.goal import Goal
from rfgrn.attacks.norms import per_example
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.recipe import Recipe

_POOL_SHARE = 0.375  # attacked frames over clean ones in a step, at most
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
        sure = logits.softmax(1).gather(1, y[:, None])[:, 0] > self._recipe.attack_confidence
        rows = sure.nonzero()[: 1 + int(_POOL_SHARE * len(y) / self._recipe.attack_steps), 0]
        if not len(rows):
            return
        x, y = frames[rows], y[rows]
        psr_db = torch.empty(len(x)).uniform_(*self._recipe.attack_psr_db, generator=self._generator)
        budget = Budget.psr(x, psr_db)
        recruits = [x, y, budget.radius, _RANDOM_START * budget.draw(x, self._generator), torch.zeros_like(y)]
        self._pool = list(map(torch.cat, zip(self._pool, recruits, strict=True))) if self._pool else recruits

    def backward(self, classifier: Classifier, weight: float) -> None:
        """Add the gradient of the attacked frames' summed loss, times `weight`, and advance their attacks."""
        if not self._pool:
            return
        x, y, radius, delta, age = self._pool
        perturbed = (x + delta).requires_grad_()
        logits = classifier.logits(classifier.reader.read(perturbed))
        (weight * _bounded_loss(logits, y).sum()).backward()
        assert perturbed.grad is not None

        budget, age, life = Budget("l2", radius), age + 1, self._recipe.attack_steps
        step = _FIRST_STEP + (_LAST_STEP - _FIRST_STEP) * age / life
        delta = budget.project(x, delta + per_example(step, x) * budget.full_step(perturbed.grad))
        staying = age < life
        self._pool = [values[staying] for values in (x, y, radius, delta, age)] if staying.any() else []


def _bounded_loss(logits: Tensor, y: Tensor) -> Tensor:
    """2 (1 - √p) for the true class's probability p.

    It is cross-entropy while p is near 1, but bounded, so frames that no network could defend do not
    outweigh those that can be. It goes by the log odds, whose gradient survives when p rounds to 1.
    """
    wrong_odds = Goal(y).log_odds(logits, torch.arange(len(y), device=y.device))
    return -2 * torch.expm1(-F.softplus(wrong_odds) / 2)
