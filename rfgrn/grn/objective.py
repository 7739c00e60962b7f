"""What training minimises: cross-entropy to the labels, on clean frames and on attacked ones."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.attacks import Budget, perturb
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.recipe import Recipe

_RANDOM_START = 0.2  # in radii; without one, a network learns to mislead the single step
_STEP = 1.5  # in radii, so that the step always ends on the budget's edge


def loss(
    classifier: Classifier, frames: Tensor, labels: Tensor, recipe: Recipe, rng: torch.Generator
) -> Tensor:
    """The loss of one batch, whose labels are vectors of shape (n, n_classes)."""
    logits = classifier.logits(frames)
    total = F.cross_entropy(logits, labels, reduction="sum")
    if recipe.density_weight and hasattr(classifier.head, "mixtures"):
        total = total - recipe.density_weight * logits.gather(1, labels.argmax(1, keepdim=True)).sum()
    if recipe.attack_weight:
        rows = worth_attacking(logits.detach(), labels.argmax(1), recipe)
        if len(rows):
            perturbed = attacked(classifier, frames[rows], labels[rows].argmax(1), recipe, rng)
            ce = F.cross_entropy(classifier.logits(perturbed), labels[rows], reduction="none")
            if recipe.attack_q:
                ce = (1 - (-recipe.attack_q * ce).exp()) / recipe.attack_q
            total = total + recipe.attack_weight * ce.sum()
    return total / len(frames)


def worth_attacking(logits: Tensor, y: Tensor, recipe: Recipe) -> Tensor:
    """The rows that the network can already tell, or narrow down to two classes.

    A frame that is mostly noise has no answer to defend, and this finds those without SNR labels.
    """
    p = logits.softmax(1)
    own, top_two = p.gather(1, y[:, None])[:, 0], p.topk(2).values.sum(1)
    rows = ((own > recipe.attack_sel[0]) & (top_two > recipe.attack_sel[1])).nonzero()[:, 0]
    return rows[: round(recipe.attack_share * len(y))]


def attacked(
    classifier: Classifier, frames: Tensor, y: Tensor, recipe: Recipe, rng: torch.Generator
) -> Tensor:
    """One L2 step against each frame, at a PSR drawn from the recipe's range."""

    def wrong_odds(inputs: Tensor) -> Tensor:
        logits = classifier.logits(inputs)
        return logits.scatter(1, y[:, None], -torch.inf).logsumexp(1) - logits.gather(1, y[:, None])[:, 0]

    budget = Budget.psr(frames, torch.empty(len(frames)).uniform_(*recipe.attack_psr_db, generator=rng))
    return perturb(
        wrong_odds, frames, budget, step_size=_STEP, start=_RANDOM_START * budget.draw(frames, rng)
    )
