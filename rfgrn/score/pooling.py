"""Pooling the scores of a transmission's windows into one prediction."""

from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rfgrn.data.batches import map_fields
from rfgrn.grn.classifier import WindowScores
from rfgrn.grn.inputs import weighted_mean
from rfgrn.grn.model import Model
from rfgrn.radio.names import UNKNOWN, family
from rfgrn.radio.parameters.measurement import Measurement

FALSE_ALARM = 0.005  # the share of frames like the training frames that would be called unknown
_SURE_CLASS, _SURE_FAMILY = 0.6, 0.75
_LEAST_CONFIDENCE = 0.35  # if no family reaches this, the densities fit it all equally badly
_GUESS_HOLDS = 0.5  # even odds on guessed samples a symbol; at another rate a model's answers mean nothing
_PAUSE_WEIGHT = 0.1
_RUNNERS_UP = 3


@dataclass(frozen=True)
class Prediction:
    """The class predicted for a transmission.

    Attributes
    ----------
    label : str
        A class, a family if only that is sure, or "unknown".
    confidence : float
        The probability that `label` is right. An unknown signal claims nothing, and has 0.
    runners_up : tuple of (str, float)
        The most probable classes but `label`.
    measurement : Measurement
        Its symbol rate and other parameters.
    """

    label: str
    family: str
    confidence: float
    runners_up: tuple[tuple[str, float], ...]
    measurement: Measurement = field(default_factory=Measurement)

    @property
    def symbol_rate(self) -> float | None:
        """In symbols a sample of the capture."""
        return self.measurement.symbol_rate


class Predictor:
    """Scores windows with one model, and pools those of a transmission. A softmax's scores are one tensor."""

    def __init__(self, model: Model) -> None:
        self.model = model
        trained = model.classes[: model.classifier.temperature.n_classes]
        self._carriers = torch.tensor([family(str(name)) == "carrier" for name in trained])
        if open_set := model.open_set:
            false_alarm = max(FALSE_ALARM, 1 / (len(open_set.answer) + 1))
            self._thresholds = open_set.thresholds(false_alarm, len(model.classes))

    def score(self, windows: Tensor) -> WindowScores | Tensor:
        """The uncalibrated scores of each window."""
        classifier = self.model.classifier
        prepared = classifier.extractor.prepare(windows)
        return classifier.score_windows(prepared) if self.model.open_set else classifier.scores(prepared)

    def predict(self, scores: WindowScores | Tensor, energy: Tensor) -> Prediction:
        """One prediction from the mean of the windows' scores, weighted by their energy.

        A window of bare carrier has little weight, since any modulation of one looks so in its pauses.
        """
        model, classifier, is_unknown = self.model, self.model.classifier, False
        posteriors = (scores if isinstance(scores, Tensor) else scores.class_log_likelihood).softmax(1)
        weights = energy * (1 - (1 - _PAUSE_WEIGHT) * posteriors[:, self._carriers].sum(1))
        mean = weighted_mean(
            map_fields(lambda x: x[None].to(model.device), scores), weights[None].to(model.device)
        )
        if isinstance(mean, Tensor):
            logits = classifier.temperature(mean)[0] + classifier.log_prior
        else:
            log_likelihood, log_density = classifier.calibrate(mean)
            logits = log_likelihood[0] + classifier.log_prior
            is_unknown = log_density.item() < self._thresholds[int(logits.argmax())]
        trust = _GUESS_HOLDS if model.origin.symbol_guessed else 1.0
        posterior = dict(zip(map(str, model.classes), (trust * logits.softmax(0)).tolist(), strict=True))
        return prediction_from(posterior, is_unknown=is_unknown)


def prediction_from(posterior: dict[str, float], *, is_unknown: bool = False) -> Prediction:
    """The most that a posterior supports: the class, or else its family, or else "unknown"."""
    ranked = sorted(posterior.items(), key=lambda entry: -entry[1])
    families: defaultdict[str, float] = defaultdict(float)
    for name, probability in ranked:
        families[family(name)] += probability
    families.pop(UNKNOWN, None)  # classes with names of the user's own have nothing in common

    label, confidence = ranked[0]
    kind, likeliest = family(label), max(families, key=families.__getitem__, default=UNKNOWN)
    share = families.get(likeliest, 0.0)
    if is_unknown or max(confidence, share) < _LEAST_CONFIDENCE:
        label, kind, confidence = UNKNOWN, UNKNOWN, 0.0
    elif confidence < min(_SURE_CLASS, share) and (share >= _SURE_FAMILY or likeliest != kind):
        label, kind, confidence = likeliest, likeliest, share
    runners_up = tuple(entry for entry in ranked if entry[0] != label)[:_RUNNERS_UP]
    return Prediction(label, kind, min(confidence, 1.0), runners_up)
