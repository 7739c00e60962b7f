"""The attacks of a sweep: what each needs of a model, how it goes through the budgets, and what it costs."""

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.attacks.model import outputs
from rfgrn.grn.classifier import Classifier
from rfgrn.sweep.settings import NOISE

_STRIDE = 16  # one guide in this many nearly always shows two classes


class Access(IntEnum):
    """What an attacker reads of a model. Each includes those before it."""

    SCORES = auto()
    GRADIENTS = auto()
    FEATURES = auto()


class BudgetUse(Enum):
    """How an attack goes through the budgets."""

    SIGNS = auto()  # one L-infinity step, as in the paper, at each budget and at its eps
    BLIND = auto()  # one L2 perturbation at each PSR
    UPWARD = auto()  # iterated, at every budget that a frame has not yet lost at
    DOWNWARD = auto()  # iterated, from the largest budget down until it first fails: a third of the work


class Method(NamedTuple):
    """One attack.

    Attributes
    ----------
    passes : int
        Roughly its work on a frame at the default budgets, in forward passes.
    batches : float
        In a cell. Frames drop out of an iterated attack, so a smaller cell would end in wasteful batches,
        unless each frame's queries fill them.
    """

    kind: BudgetUse
    attack: Callable[..., Tensor]
    needs: Access
    passes: int
    batches: float


def imitate(
    classifier: Classifier, x: Tensor, y: np.ndarray | Tensor, budget: Budget, *, guides: Tensor, seed: int
) -> Tensor:
    """Feature matching, unless the model finds no second class among the `guides` to imitate."""
    guides = guides.to(x.device)
    if all(len(outputs(classifier, some).argmax(1).unique()) < 2 for some in (guides[::_STRIDE], guides)):
        return x
    return attacks.feature_match(
        classifier, x, y, budget, features=classifier.features, guides=guides, seed=seed
    )


METHODS = {
    NOISE: Method(BudgetUse.SIGNS, attacks.noise, Access.SCORES, 8, 16),
    "fgsm-surrogate": Method(BudgetUse.SIGNS, attacks.fgsm, Access.SCORES, 10, 16),
    "fgsm": Method(BudgetUse.SIGNS, attacks.fgsm, Access.GRADIENTS, 13, 16),
    "universal": Method(BudgetUse.BLIND, attacks.universal, Access.GRADIENTS, 7, 16),
    "gradient-free": Method(BudgetUse.DOWNWARD, attacks.score_based, Access.SCORES, 1400, 0.5),
    "feature-match": Method(BudgetUse.DOWNWARD, imitate, Access.FEATURES, 270, 8),
    "carlini-wagner": Method(BudgetUse.DOWNWARD, attacks.carlini_wagner, Access.GRADIENTS, 550, 4),
    "pgd": Method(BudgetUse.UPWARD, attacks.pgd, Access.GRADIENTS, 220, 4),
}
BLACK_BOX = ("fgsm-surrogate", "gradient-free")  # these stand in for a model that gives no gradients
