"""From the frames of one transmission to one verdict."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rfgrn.grn.model import Model
from rfgrn.radio.names import UNKNOWN, family

FALSE_ALARM = 0.003  # the share of frames like the training frames that would be called unknown
_SURE_CLASS, _SURE_FAMILY = 0.6, 0.75
_RUNNERS_UP = 3


@dataclass(frozen=True)
class Naming:
    """What a transmission is.

    Attributes
    ----------
    label : str
        A class, a family if only that is sure, or "unknown".
    confidence : float
        The probability that `label` is right. An unknown signal claims nothing, and has 0.
    runners_up : tuple of (str, float)
        The most probable classes but `label`.
    symbol_rate : float or None
        In symbols a sample of the capture.
    """

    label: str
    family: str
    confidence: float
    runners_up: tuple[tuple[str, float], ...]
    symbol_rate: float | None = None


def pooled(model: Model, evidence: Tensor, energy: Tensor) -> Naming:
    """The verdict from each frame's evidence, in which a frame's say goes with its energy.

    The evidence is averaged and not summed: the frames share one transmitter, one channel and whatever
    sets both apart from the training.
    """
    classifier = model.classifier
    evidence = (energy / energy.sum() @ evidence)[None].to(model.device)
    if model.familiarity is None:
        log_likelihood, log_density = classifier.temperature(evidence), None
    else:
        log_likelihood, log_density = classifier.weigh(evidence)
    posterior = torch.softmax(log_likelihood[0] + classifier.log_prior, 0).cpu().numpy()
    strange = log_density is not None and log_density.item() < _least_density(model)[posterior.argmax()]
    return verdict(dict(zip(map(str, model.classes), posterior.tolist(), strict=True)), strange=strange)


def verdict(posterior: dict[str, float], *, strange: bool = False) -> Naming:
    """The most that can be said: the class, or else its family."""
    ranked = sorted(posterior.items(), key=lambda entry: -entry[1])
    families: Counter[str] = Counter()
    for name, probability in ranked:
        families[family(name)] += probability  # type: ignore[assignment]
    families.pop(UNKNOWN, None)  # classes with names of the user's own have nothing in common

    label, confidence = ranked[0]
    kind = family(label)
    if strange:
        label, kind, confidence = UNKNOWN, UNKNOWN, 0.0
    elif confidence < _SURE_CLASS and families and (top := families.most_common(1)[0])[1] >= _SURE_FAMILY:
        label, kind, confidence = top[0], top[0], top[1]
    runners_up = tuple(entry for entry in ranked if entry[0] != label)[:_RUNNERS_UP]
    return Naming(label, kind, min(confidence, 1.0), runners_up)


def _least_density(model: Model) -> np.ndarray:
    assert model.familiarity is not None
    least = 1 / (len(model.familiarity.answer) + 1)
    return model.familiarity.thresholds(max(FALSE_ALARM, least), len(model.classes))
