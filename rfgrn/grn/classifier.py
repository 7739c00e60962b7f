"""The whole decision as one torch module: raw frames or images to log posteriors.

A window is *prepared* once all the work that needs no weights is done. For a staged network that gives its
expert features and its profile; for any other, the window stays as it is.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rfgrn.data.batches import Result, map_fields
from rfgrn.data.kinds import Kind, kind_of
from rfgrn.data.transforms import own_lengths, profile, unit_power, unit_range
from rfgrn.errors import InputError
from rfgrn.grn.calibration import Temperature
from rfgrn.grn.head import JointDensities, joint_vectors
from rfgrn.grn.inputs import INPUTS, Inputs, mean_over_windows
from rfgrn.grn.open_set import ExpectedDensity
from rfgrn.grn.recipe import Recipe
from rfgrn.nets import NETWORKS
from rfgrn.nets.staged import Staged
from rfgrn.radio.names import UNKNOWN

_PROFILE_SIZE = 56
_EXCERPT = 1024  # samples; a profile of a whole window would take half as long as the expert features

_NEVER = -1e6  # the log prior of a class that is ruled out; -inf would spoil gradients
_LOGIT_OFFSET = 3.0  # keeps rectified logits from starting at zero, where they never learn


class WindowScores(NamedTuple):
    """A GRN's uncalibrated scores, with a row for each window or for each mean over windows."""

    class_log_likelihood: Tensor  # (n, n_trained_classes): the head's log p(features | class)
    joint_log_likelihood: Tensor  # (n, n_classes): log p(features, profile | class)
    log_density: Tensor  # (n,): log Σ_class p(features, profile | class), less any `ExpectedDensity`


@dataclass(frozen=True)
class _PlainExtractor:
    """The feature extractor of a network that learns from its first layer on."""

    network: nn.Module
    bounds: tuple[float, float] | None
    kind: str

    def prepare(self, windows: Tensor) -> Tensor:
        """Windows of the trained shape, unchanged."""
        return windows

    def features(self, prepared: Tensor) -> Tensor:
        """Prepared windows to (n, n_features)."""
        windows = INPUTS[self.kind].normalise(prepared)
        return self.network(windows if self.bounds is None else unit_range(windows, self.bounds))

    def profile(self, prepared: Tensor) -> Tensor:
        """Prepared windows to (n, n_values)."""
        return INPUTS[self.kind].profile(prepared)


@dataclass(frozen=True)
class _StagedExtractor:
    """The feature extractor of a `Staged` network."""

    network: Staged

    def prepare(self, windows: Tensor) -> Tensor:
        """(n, 2, length) to the expert features, followed by the profile."""
        return torch.cat([self.network.fixed(unit_power(windows)), profile(_excerpt(windows))], dim=1)

    def features(self, prepared: Tensor) -> Tensor:
        """Prepared windows to (n, n_features)."""
        return self.network.learned(prepared[:, :-_PROFILE_SIZE])

    def profile(self, prepared: Tensor) -> Tensor:
        """Prepared windows to (n, 56)."""
        return prepared[:, -_PROFILE_SIZE:]


def _excerpt(windows: Tensor) -> Tensor:
    """The middle of each window, repeated if it is short: a profile would take padding for a pause."""
    lengths = own_lengths(windows)[:, None]
    samples = (lengths - _EXCERPT).clamp_min(0) // 2 + torch.arange(_EXCERPT, device=windows.device) % lengths
    return windows.gather(2, samples[:, None].expand(-1, 2, -1))


class Classifier(nn.Module):
    """Normalisation, network, head, temperature and priors.

    Attributes
    ----------
    kind : Kind
    shape : tuple of int
        Of the examples that the network was trained on; see `per_window` for others.
    bounds : (float, float) or None
        The unit-power values that the network sees as 0 and 1, if it takes the paper's scaling.
    pads : bool
        Whether zeros fill up a short frame, as for a staged network or tuned data. Otherwise it is repeated.
    extractor : _PlainExtractor or _StagedExtractor
        It prepares windows, and turns those into features and profiles.
    head : nn.Module
        Features to class log-likelihoods. A linear layer, until densities replace it.
    joint : JointDensities or None
        For the open-set test and added classes. Added classes come last, and the head does not have them.
    expected_density : ExpectedDensity or None
        It conditions the open-set score on SNR and length.
    background : int or None
        The class of signals of no class, which the open-set test does not count as known.
    """

    log_prior: Tensor

    def __init__(
        self, recipe: Recipe, n_classes: int, shape: tuple[int, ...], bounds: tuple[float, float] | None, *,
        kind: Kind, classes: Sequence[object] = (),
    ) -> None:  # fmt: skip
        super().__init__()
        self.shape, self.bounds, self.kind = shape, bounds, kind
        networks = [name for name, network in NETWORKS.items() if network.takes == kind.name]
        if recipe.network not in networks:
            raise InputError(
                f"network is {recipe.network!r}; for {kind.name}, choose from {', '.join(networks)}"
            )
        network = NETWORKS[recipe.network]
        self.network = network.build(shape[self.inputs.network_axis])
        self.pads = kind.padded or isinstance(self.network, Staged)
        self.extractor: _PlainExtractor | _StagedExtractor = _PlainExtractor(self.network, bounds, kind.name)
        if isinstance(self.network, Staged):
            if recipe.input_vector != "profile" or recipe.unit_range:
                raise InputError(
                    f"network {recipe.network!r} takes no raw I and Q; vary the recipe 'capture'"
                )
            self.extractor = _StagedExtractor(self.network)
        logits = nn.Linear(network.n_features, n_classes)
        nn.init.constant_(logits.bias, _LOGIT_OFFSET)
        self.head: nn.Module = nn.Sequential(logits, nn.ReLU() if recipe.rectified_logits else nn.Identity())
        self.joint: JointDensities | None = None
        self.expected_density: ExpectedDensity | None = None
        self.background = (
            list(classes).index(UNKNOWN) if recipe.conditional_open_set and UNKNOWN in classes else None
        )
        if recipe.conditional_open_set and isinstance(self.network, Staged):
            self.expected_density = ExpectedDensity(self.network.n_expert + _PROFILE_SIZE, n_classes)
        self.temperature = Temperature(n_classes)
        self.register_buffer("log_prior", torch.zeros(n_classes))

    @property
    def inputs(self) -> Inputs:
        """How its kind of example is treated."""
        return INPUTS[self.kind.name]

    @property
    def length(self) -> int:
        """Samples in the frames that the network was trained on."""
        return self.shape[-1]

    def require(self, given: Kind, source: str) -> None:
        """Refuse images if the model takes frames, and the reverse."""
        if given.is_iq != self.kind.is_iq:
            raise InputError(
                f"{source}: holds {given.name}, but the model takes {self.kind.name}; "
                f"give a model that was trained on {given.name}"
            )

    def with_priors(self, priors: np.ndarray) -> Self:
        """The same classifier, sharing its weights, with other class probabilities."""
        other = copy.copy(self)
        other._buffers = {"log_prior": self.log_prior.new_tensor(priors).log().clamp_min(_NEVER)}
        return other

    def scores(self, prepared: Tensor) -> Tensor:
        """The head's log-likelihoods, before the temperature."""
        return self.head(self.extractor.features(prepared))

    def logits(self, prepared: Tensor) -> Tensor:
        """What training works on: log posteriors, neither tempered nor normalised."""
        return self.scores(prepared) + self.log_prior

    def features(self, frames: Tensor) -> Tensor:
        """Examples of any size to (n, n_features)."""
        return self.per_window(self.extractor.features, frames)

    def log_likelihood(self, frames: Tensor) -> Tensor:
        """Calibrated log p(frame | class), up to a constant in each row."""
        if self.temperature.n_classes < len(self.log_prior):
            return self.assess(frames)[0]
        return self.temperature(self.per_window(self.scores, frames))

    def log_density(self, frames: Tensor) -> Tensor:
        """The open-set score of `calibrate`: the lower, the further from the training distribution."""
        return self.calibrate(self.per_window(self.score_windows, frames))[1]

    def assess(self, frames: Tensor) -> tuple[Tensor, Tensor | None]:
        """`log_likelihood` and `log_density`, from one pass of the network. A softmax has no density."""
        if self.joint is None:
            return self.log_likelihood(frames), None
        return self.calibrate(self.per_window(self.score_windows, frames))

    def score_windows(self, prepared: Tensor) -> WindowScores:
        """The scores of prepared windows, in the form that is averaged."""
        features = self.extractor.features(prepared)
        joint = self.joint_densities()(features, self.extractor.profile(prepared))
        log_likelihood, log_density = self.head(features), self.of_known(joint).logsumexp(1)
        if self.expected_density:
            log_density = log_density - self.expected_density(
                prepared, self.of_known(log_likelihood).softmax(1)
            )
        return WindowScores(log_likelihood, joint, log_density)

    def of_known(self, log_scores: Tensor) -> Tensor:
        """Scores of shape (n, n_classes), with any `background` ruled out."""
        if self.background is None:
            return log_scores
        return log_scores + _NEVER * (
            torch.arange(log_scores.shape[1], device=log_scores.device) == self.background
        )

    def calibrate(self, scores: WindowScores) -> tuple[Tensor, Tensor]:
        """Calibrated log-likelihoods, (n, n_classes), and the open-set score, (n,).

        That score is the log density plus `Inputs.confidence_weight` times the top log probability.
        """
        trained, n_trained = self.temperature(scores.class_log_likelihood), self.temperature.n_classes
        # An added class gets its odds against the trained ones, whose odds among themselves stay.
        joint = scores.joint_log_likelihood
        odds = joint[:, n_trained:] - joint[:, :n_trained].logsumexp(1, keepdim=True)
        log_likelihood = torch.cat([trained, odds + trained.logsumexp(1, keepdim=True)], dim=1)
        confidence = trained.log_softmax(1).amax(1)
        return log_likelihood, scores.log_density + self.inputs.confidence_weight * confidence

    def decide(self, scores: WindowScores) -> tuple[np.ndarray, np.ndarray]:
        """The most probable known class and the open-set score of each row."""
        log_likelihood, log_density = self.calibrate(
            map_fields(lambda x: x.to(self.log_prior.device), scores)
        )
        best = self.of_known(log_likelihood + self.log_prior).argmax(1)
        return best.cpu().numpy(), log_density.cpu().numpy().copy()

    def joint_vectors(self, prepared: Tensor, feature_scale: float) -> Tensor:
        """What joint densities are fitted to."""
        return joint_vectors(
            self.extractor.features(prepared), self.extractor.profile(prepared), feature_scale
        )

    def joint_densities(self) -> JointDensities:
        """`joint`, or an error that says why there is none."""
        if self.joint is None:
            raise InputError("this model has a softmax head and no class densities; train a GRN instead")
        return self.joint

    def forward(self, frames: Tensor) -> Tensor:
        """Frames at any gain, or images, of any size to log posteriors of shape (n, n_classes)."""
        return (self.log_likelihood(frames) + self.log_prior).log_softmax(1)

    def per_window[T: Result](self, function: Callable[[Tensor], T], frames: Tensor) -> T:
        """The mean of `function` over each frame's prepared `windows`, weighted by their power."""
        if frames.shape[1:] == self.shape:
            return function(self.extractor.prepare(frames))
        cut = self.windows(self.inputs.level(frames))
        return mean_over_windows(lambda windows: function(self.extractor.prepare(windows)), cut)

    def windows(self, frames: Tensor) -> Tensor:
        """Views of the trained shape: (n, count, *shape). A short frame fills one; an image is resized."""
        self.require(kind_of(frames.shape[1:]), "the input")
        if self.pads:
            frames = F.pad(frames, (0, max(self.length - frames.shape[2], 0)))
        return self.inputs.windows(frames, self.shape)
