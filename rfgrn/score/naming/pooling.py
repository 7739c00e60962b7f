"""Pooling the scores of a transmission's windows into one prediction."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import special
from torch import Tensor

from rfgrn.data.batches import map_fields
from rfgrn.grn.classifier import WindowScores
from rfgrn.grn.inputs import weighted_mean
from rfgrn.grn.model import Model
from rfgrn.grn.signature import Figures
from rfgrn.radio.names import family
from rfgrn.score.naming.prediction import SURE_CLASS, Prediction, prediction_from
from rfgrn.score.naming.taught import weighed

FALSE_ALARM = 0.005  # the share of frames like the training frames that would be called unknown
UNLIKE_ITS_CLASS = 0.02  # the share that would get only their family, if the test allows for SNR and length
_GUESS_HOLDS = 0.5  # even odds on guessed samples a symbol; at another rate a model's answers mean nothing
_PAUSE_WEIGHT = 0.1
_NOISE_LIKE = 0.2  # the share of OFDM and noise together from which a cyclic prefix is sought
_MOST_FOR_NOISE = 0.85  # of that share; some multicarrier and spread signals show no structure either


class Predictor:
    """Scores windows with one model, and pools those of a transmission. A softmax's scores are one tensor.

    Attributes
    ----------
    accumulates : bool
        Whether the model takes a long transmission as more evidence than one window.
    rate_hz : float or None
        The sample rate of the capture.
    """

    def __init__(self, model: Model, rate_hz: float | None = None) -> None:
        self.rate_hz = rate_hz
        self.model, self.accumulates = model, model.recipe.window_correlation < 1
        possible = {
            name for name, prior in zip(model.classes, model.classifier.log_prior.exp(), strict=True) if prior
        }
        self._tells_noise = self.accumulates and {"OFDM", "noise"} <= possible
        trained = model.classes[: model.classifier.temperature.n_classes]
        self._carriers = torch.tensor([family(str(name)) == "carrier" for name in trained])
        if open_set := model.open_set:
            rates = FALSE_ALARM, UNLIKE_ITS_CLASS if model.classifier.expected_density else FALSE_ALARM
            least = 1 / (len(open_set.answer) + 1)
            self._thresholds = np.column_stack(
                [open_set.thresholds(max(rate, least), len(model.classes)) for rate in rates]
            )

    def score(self, windows: Tensor) -> WindowScores | Tensor:
        """The uncalibrated scores of each window."""
        classifier = self.model.classifier
        prepared = classifier.extractor.prepare(windows)
        return classifier.score_windows(prepared) if self.model.open_set else classifier.scores(prepared)

    def predict(
        self, scores: WindowScores | Tensor, energy: Tensor, prefix_evidence: Callable[[], float] = float,
        measured_as: Callable[[str], Figures] | None = None,
    ) -> Prediction:  # fmt: skip
        """One prediction from the mean of the windows' scores, weighted by their energy.

        A window of bare carrier has little weight, since any modulation of one looks so in its pauses.
        `prefix_evidence` gives the log-likelihood ratio of a cyclic prefix in the whole transmission.
        `measured_as` gives its figures as a modulation, if the sample rate is known.
        """
        model, classifier = self.model, self.model.classifier
        posteriors = (scores if isinstance(scores, Tensor) else scores.class_log_likelihood).softmax(1)
        weights = energy * (1 - (1 - _PAUSE_WEIGHT) * posteriors[:, self._carriers].sum(1))
        mean = weighted_mean(
            map_fields(lambda x: x[None].to(model.device), scores), weights[None].to(model.device)
        )
        if isinstance(mean, Tensor):
            log_likelihood, log_density = classifier.temperature(mean), None
        else:
            log_likelihood, log_density = classifier.calibrate(mean)
        logits = self._independent(weights) * log_likelihood[0] + classifier.log_prior
        is_unknown = is_unlike = False
        if log_density is not None:
            is_unknown, is_unlike = (
                log_density.item() < self._thresholds[int(classifier.of_known(logits[None]).argmax())]
            ).tolist()
        trust = _GUESS_HOLDS if model.origin.symbol_guessed else 1.0
        posterior = dict(zip(map(str, model.classes), (trust * logits.softmax(0)).tolist(), strict=True))
        if measured_as and model.signatures:
            by_name = dict(zip(posterior, logits.tolist(), strict=True))
            posterior = weighed(by_name, model, measured_as, is_unknown=is_unknown)
            timed = [posterior[name] for name, signature in model.signatures.items() if signature.modes]
            if max(timed, default=0) >= 0.5:
                is_unknown = is_unlike = False
        if self._tells_noise:
            posterior |= _ofdm_or_noise(posterior["OFDM"], posterior["noise"], prefix_evidence)
        is_unlike = is_unlike or (self.accumulates and max(posterior.values()) < SURE_CLASS)
        return prediction_from(
            posterior,
            is_unknown=is_unknown,
            is_unlike=is_unlike,
            family=lambda name: family(model.modulation_of(name)),
        )

    def _independent(self, weights: Tensor) -> float:
        """How many independent windows these are worth: their number over Kish's design effect."""
        count = float(weights.sum().square() / weights.square().sum()) if self.accumulates else 1
        return count / (1 + (count - 1) * self.model.recipe.window_correlation)


def _ofdm_or_noise(ofdm: float, noise: float, prefix_evidence: Callable[[], float]) -> dict[str, float]:
    """Their shares, divided anew. A frame is too short to show the cyclic prefix of most OFDM."""
    if (both := ofdm + noise) < _NOISE_LIKE:
        return {}
    share = min(
        float(special.expit(special.logit(np.clip(noise / both, 1e-4, 0.99)) - prefix_evidence())),
        _MOST_FOR_NOISE,
    )
    return {"OFDM": both * (1 - share), "noise": both * share}
