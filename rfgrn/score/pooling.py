"""From the frames of one transmission to one verdict."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from rfgrn.grn.model import Model
from rfgrn.radio.names import UNKNOWN, family

FALSE_ALARM = 0.005  # the share of frames like the training frames that would be called unknown
_SURE_CLASS, _SURE_FAMILY = 0.6, 0.75
_LEAST_SAID = 0.35  # if no family reaches this, the densities fit it all equally badly
_GUESS_HOLDS = 0.5  # even odds on guessed samples a symbol; at another rate a model's answers mean nothing
_PAUSE_SAY = 0.1
_RUNNERS_UP = 3


@dataclass(frozen=True)
class Prediction:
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


class EvidencePool:
    """Pools the evidence that one model finds in frames."""

    def __init__(self, model: Model) -> None:
        self.model, self._least_density = model, None
        trained = model.classes[: model.classifier.temperature.n_classes]
        self._carriers = torch.tensor([family(str(name)) == "carrier" for name in trained])
        if open_set := model.open_set:
            false_alarm = max(FALSE_ALARM, 1 / (len(open_set.answer) + 1))
            self._least_density = open_set.thresholds(false_alarm, len(model.classes))

    def evidence(self, windows: Tensor) -> Tensor:
        """What each window says, in a form that can be averaged."""
        classifier = self.model.classifier
        readings = classifier.reader.read(windows)
        return classifier.scores(readings) if self._least_density is None else classifier.evidence(readings)

    def verdict(self, evidence: Tensor, energy: Tensor) -> Prediction:
        """One verdict from the windows of a transmission, each with a say that goes with its energy.

        The evidence is averaged and not summed: the windows share one transmitter, one channel and
        whatever sets both apart from the training. A window of bare carrier has little say, since every
        modulation of a carrier looks so in its pauses.
        """
        classifier, strange = self.model.classifier, False
        posteriors = evidence[:, : classifier.temperature.n_classes].softmax(1)
        say = energy * (1 - (1 - _PAUSE_SAY) * posteriors[:, self._carriers].sum(1))
        evidence = (say / say.sum() @ evidence)[None].to(self.model.device)
        if self._least_density is None:
            scores = classifier.temperature(evidence)[0] + classifier.log_prior
        else:
            log_likelihood, log_density = classifier.weigh(evidence)
            scores = log_likelihood[0] + classifier.log_prior
            strange = log_density.item() < self._least_density[int(scores.argmax())]
        trust = _GUESS_HOLDS if self.model.origin.symbol_guessed else 1.0
        posterior = dict(zip(map(str, self.model.classes), (trust * scores.softmax(0)).tolist(), strict=True))
        return verdict(posterior, strange=strange)


def verdict(posterior: dict[str, float], *, strange: bool = False) -> Prediction:
    """The most that can be said: the class, or else its family."""
    ranked = sorted(posterior.items(), key=lambda entry: -entry[1])
    families: defaultdict[str, float] = defaultdict(float)
    for name, probability in ranked:
        families[family(name)] += probability
    families.pop(UNKNOWN, None)  # classes with names of the user's own have nothing in common

    label, confidence = ranked[0]
    kind, likeliest = family(label), max(families, key=families.__getitem__, default=UNKNOWN)
    share = families.get(likeliest, 0.0)
    if strange or max(confidence, share) < _LEAST_SAID:
        label, kind, confidence = UNKNOWN, UNKNOWN, 0.0
    elif confidence < min(_SURE_CLASS, share) and (share >= _SURE_FAMILY or likeliest != kind):
        label, kind, confidence = likeliest, likeliest, share
    runners_up = tuple(entry for entry in ranked if entry[0] != label)[:_RUNNERS_UP]
    return Prediction(label, kind, min(confidence, 1.0), runners_up)
