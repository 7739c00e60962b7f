"""Each named attack of a sweep, bound to its model and to what its attacker has recorded."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from torch import Tensor

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.attacks.model import outputs
from rfgrn.data.dataset import Dataset
from rfgrn.grn.batches import as_tensor
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.model import Model
from rfgrn.sweep.selection import class_numbers
from rfgrn.sweep.settings import NOISE, Settings


class Kind(Enum):
    """How an attack goes through the budgets."""

    SIGNS = auto()  # one L-infinity step, as in the paper, at each budget and at its eps
    BLIND = auto()  # one L2 perturbation at each PSR
    UPWARD = auto()  # iterated, at every budget that a frame has not yet lost at
    DOWNWARD = auto()  # iterated, from the largest budget down until it first fails: a third of the work


@dataclass(frozen=True)
class Attacker:
    """An attack and the model whose gradients or scores it reads."""

    kind: Kind
    attack: Callable[..., Tensor]
    source: Model


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What an attacker has beforehand: strong frames of the data's classes, and a network of their own."""

    recorded: Dataset
    surrogate: Model | None


def attacker(name: str, model: Model, knowledge: Knowledge, settings: Settings) -> Attacker:
    """The attack of that name, aimed at `model`."""
    if name == "fgsm-surrogate" and knowledge.surrogate:
        return Attacker(Kind.SIGNS, attacks.fgsm, knowledge.surrogate)
    if name == "universal":
        return Attacker(Kind.BLIND, _universal(model, knowledge.recorded, settings), model)
    if name == "feature-match":
        return Attacker(Kind.DOWNWARD, imitation(as_tensor(knowledge.recorded.x[:], model.device)), model)
    kind, attack = _UNPREPARED[name]
    return Attacker(kind, attack, model)


_UNPREPARED: dict[str, tuple[Kind, Callable[..., Tensor]]] = {
    NOISE: (Kind.SIGNS, attacks.noise),
    "fgsm": (Kind.SIGNS, attacks.fgsm),
    "gradient-free": (Kind.DOWNWARD, attacks.score_based),
    "carlini-wagner": (Kind.DOWNWARD, attacks.carlini_wagner),
    "pgd": (Kind.UPWARD, attacks.pgd),
}


def _universal(model: Model, recorded: Dataset, settings: Settings) -> Callable[..., Tensor]:
    """One waveform for all budgets, fitted at the largest."""
    x, y = as_tensor(recorded.x[:], model.device), class_numbers(recorded, model)[recorded.y]
    budget = Budget.psr(x, settings.psr_db[-1], in_band=settings.in_band)
    waveform = attacks.fit_universal(model.classifier, x, y, budget, seed=settings.seed)
    return lambda classifier, x, y, budget, seed: attacks.universal(
        classifier, x, y, budget, waveform=waveform[:, : x.shape[2]], seed=seed
    )


def imitation(frames: Tensor) -> Callable[..., Tensor]:
    """Feature matching, with these as its guides."""

    def attack(classifier: Classifier, x: Tensor, y: np.ndarray, budget: Budget, seed: int) -> Tensor:
        guides = frames[..., : x.shape[-1]]
        if len(outputs(classifier, guides).argmax(1).unique()) < 2:
            return x  # there is no frame of another class to imitate
        return attacks.feature_match(
            classifier, x, y, budget, features=classifier.features, guides=guides, seed=seed
        )

    return attack
