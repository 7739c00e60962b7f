"""Each named attack of a sweep, bound to its model and to what its attacker has recorded."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np
from torch import Tensor

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.data.dataset import Dataset
from rfgrn.grn.batches import as_tensor, map_frames
from rfgrn.grn.model import Model
from rfgrn.sweep.selection import class_numbers
from rfgrn.sweep.settings import NOISE, Settings


class Kind(Enum):
    """How an attack goes through the budgets."""

    SIGNS = auto()  # one L-infinity step, as in the paper, at each PSR and at its eps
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
        return Attacker(Kind.DOWNWARD, _feature_match(model, knowledge.recorded), model)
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
    return partial(
        attacks.universal, waveform=attacks.fit_universal(model.classifier, x, y, budget, seed=settings.seed)
    )


def _feature_match(model: Model, recorded: Dataset) -> Callable[..., Tensor]:
    answers = map_frames(model.classifier, recorded.x, model.device).argmax(1).numpy()
    if len(np.unique(answers)) < 2:
        return lambda classifier, x, y, budget, seed: x  # there is no frame of another class to imitate
    guides = as_tensor(recorded.x[:], model.device)
    return partial(attacks.feature_match, features=model.classifier.features, guides=guides)
