"""The whole decision as one torch module: raw frames or images to log posteriors."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rfgrn.data.kinds import Kind, kind_of
from rfgrn.data.transforms import profile, unit_power, unit_range
from rfgrn.errors import InputError
from rfgrn.grn.calibration import Temperature
from rfgrn.grn.head import JointDensities, joint_vectors
from rfgrn.grn.inputs import INPUTS, Inputs
from rfgrn.grn.recipe import Recipe
from rfgrn.nets import NETWORKS
from rfgrn.nets.staged import Staged

_PROFILE_SIZE = 56
_EXCERPT = 1024  # samples; a profile of a whole window would take half as long as all the measurements

_NEVER = -1e6  # the log prior of a class that is ruled out; -inf would spoil gradients
_LOGIT_OFFSET = 3.0  # keeps rectified logits from starting at zero, where they never learn


# From windows to *readings*, which need no weights, and from readings to features and profiles.


@dataclass(frozen=True)
class PlainReader:
    """For a network that learns from its first layer on: a window is its own reading."""

    network: nn.Module
    bounds: tuple[float, float] | None
    kind: str

    def read(self, windows: Tensor) -> Tensor:
        """Windows of the trained shape to readings."""
        return windows

    def features(self, readings: Tensor) -> Tensor:
        """Readings to (n, n_features)."""
        windows = INPUTS[self.kind].normalise(readings)
        return self.network(windows if self.bounds is None else unit_range(windows, self.bounds))

    def profile(self, readings: Tensor) -> Tensor:
        """Readings to (n, n_values)."""
        return INPUTS[self.kind].profile(readings)


@dataclass(frozen=True)
class StagedReader:
    """For a `Staged` network: a reading is the window's measurements, then its profile."""

    network: Staged

    def read(self, windows: Tensor) -> Tensor:
        """(n, 2, length) to readings."""
        return torch.cat([self.network.fixed(unit_power(windows)), profile(_excerpt(windows))], dim=1)

    def features(self, readings: Tensor) -> Tensor:
        """Readings to (n, n_features)."""
        return self.network.learned(readings[:, :-_PROFILE_SIZE])

    def profile(self, readings: Tensor) -> Tensor:
        """Readings to (n, 56)."""
        return readings[:, -_PROFILE_SIZE:]


def own_lengths(frames: Tensor) -> Tensor:
    """The samples of each frame before its trailing zeros, of shape (n,); at least 1."""
    counts = torch.arange(1, frames.shape[2] + 1, device=frames.device)
    return ((frames != 0).any(1) * counts).amax(1).clamp_min(1)


def _excerpt(windows: Tensor) -> Tensor:
    """The middle of each window, repeated if it is short: a profile would take padding for a pause."""
    lengths = own_lengths(windows)[:, None]
    samples = (lengths - _EXCERPT).clamp_min(0) // 2 + torch.arange(_EXCERPT, device=windows.device) % lengths
    return windows.gather(2, samples[:, None].expand(-1, 2, -1))


class Classifier(nn.Module):
    """Normalisation, network, head, temperature and priors.

    Attributes
    ----------
    shape : tuple of int
        Of the examples that the network was trained on; see `per_window` for others.
    bounds : (float, float) or None
        The unit-power values that the network sees as 0 and 1, if it takes the paper's scaling.
    pads : bool
        Whether zeros fill up a short frame, as for a staged network or tuned data. Otherwise it is repeated.
    reader : PlainReader or StagedReader
        Windows to readings, and readings to features and profiles.
    head : nn.Module
        Features to class log-likelihoods. A linear layer, until densities replace it.
    joint : JointDensities or None
        For unknown and added classes. Added classes come last, and the head does not have them.
    """

    log_prior: Tensor

    def __init__(
        self, recipe: Recipe, n_classes: int, shape: tuple[int, ...], bounds: tuple[float, float] | None, *,
        tuned: bool,
    ) -> None:  # fmt: skip
        super().__init__()
        self.shape, self.bounds, kind = shape, bounds, kind_of(shape).name
        choices = {
            "network": [name for name, network in NETWORKS.items() if network.takes == kind],
            "augmentation": list(self.inputs.augmentations),
        }
        for field, names in choices.items():
            if getattr(recipe, field) not in names:
                raise InputError(
                    f"{field} is {getattr(recipe, field)!r}; for {kind}, choose from {', '.join(names)}"
                )
        network = NETWORKS[recipe.network]
        self.network = network.build(shape[self.inputs.network_axis])
        self.pads = tuned or isinstance(self.network, Staged)
        self.reader: PlainReader | StagedReader = PlainReader(self.network, bounds, kind)
        if isinstance(self.network, Staged):
            if recipe.input_vector != "profile" or recipe.unit_range:
                raise InputError(
                    f"network {recipe.network!r} takes no raw I and Q; vary the recipe 'capture'"
                )
            self.reader = StagedReader(self.network)
        logits = nn.Linear(network.n_features, n_classes)
        nn.init.constant_(logits.bias, _LOGIT_OFFSET)
        self.head: nn.Module = nn.Sequential(logits, nn.ReLU() if recipe.rectified_logits else nn.Identity())
        self.joint: JointDensities | None = None
        self.temperature = Temperature(n_classes)
        self.register_buffer("log_prior", torch.zeros(n_classes))

    @property
    def kind(self) -> Kind:
        """Frames or images."""
        return kind_of(self.shape)

    @property
    def inputs(self) -> Inputs:
        """How that kind is treated."""
        return INPUTS[self.kind.name]

    @property
    def length(self) -> int:
        """Samples in the frames that the network was trained on."""
        return self.shape[-1]

    def require(self, given: Kind, source: str) -> None:
        """Refuse examples of the other kind."""
        if given is not self.kind:
            raise InputError(
                f"{source}: holds {given.name}, but the model takes {self.kind.name}; "
                f"give a model that was trained on {given.name}"
            )

    def with_priors(self, priors: np.ndarray) -> Self:
        """The same classifier, sharing its weights, with other class probabilities."""
        other = copy.copy(self)
        other._buffers = {"log_prior": self.log_prior.new_tensor(priors).log().clamp_min(_NEVER)}
        return other

    def scores(self, readings: Tensor) -> Tensor:
        """The head's log-likelihoods, before the temperature."""
        return self.head(self.reader.features(readings))

    def logits(self, readings: Tensor) -> Tensor:
        """What training works on: log posteriors, neither tempered nor normalised."""
        return self.scores(readings) + self.log_prior

    def features(self, frames: Tensor) -> Tensor:
        """Examples of any size to (n, n_features)."""
        return self.per_window(self.reader.features, frames)

    def log_likelihood(self, frames: Tensor) -> Tensor:
        """Calibrated log p(frame | class), up to a constant in each row."""
        if self.temperature.n_classes < len(self.log_prior):
            return self.assess(frames)[0]
        return self.temperature(self.per_window(self.scores, frames))

    def log_density(self, frames: Tensor) -> Tensor:
        """log Σ_class p(features, profile | class), and see `weigh`: how like its training each one is."""
        return self.weigh(self.per_window(self.evidence, frames))[1]

    def assess(self, frames: Tensor) -> tuple[Tensor, Tensor | None]:
        """`log_likelihood` and `log_density`, from one pass of the network. A softmax has no density."""
        if self.joint is None:
            return self.log_likelihood(frames), None
        return self.weigh(self.per_window(self.evidence, frames))

    def evidence(self, readings: Tensor) -> Tensor:
        """What is averaged over windows: `scores`, the joint log-likelihoods and, last, the log density."""
        features = self.reader.features(readings)
        joint = self.joint_densities()(features, self.reader.profile(readings))
        return torch.cat([self.head(features), joint, joint.logsumexp(1, keepdim=True)], dim=1)

    def weigh(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """`evidence` to calibrated log-likelihoods and the log density, with `Inputs.confidence_weight`."""
        n_trained = self.temperature.n_classes
        trained, joint = self.temperature(evidence[:, :n_trained]), evidence[:, n_trained:-1]
        # An added class gets its odds against the trained ones, whose odds among themselves stay.
        odds = joint[:, n_trained:] - joint[:, :n_trained].logsumexp(1, keepdim=True)
        log_likelihood = torch.cat([trained, odds + trained.logsumexp(1, keepdim=True)], dim=1)
        confidence = trained.log_softmax(1).amax(1)
        return log_likelihood, evidence[:, -1] + self.inputs.confidence_weight * confidence

    def answers(self, evidence: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """`evidence` to the most probable class and the log density."""
        log_likelihood, log_density = self.weigh(evidence.to(self.log_prior.device))
        return (log_likelihood + self.log_prior).argmax(1).cpu().numpy(), log_density.cpu().numpy().copy()

    def joint_vectors(self, readings: Tensor, feature_scale: float) -> Tensor:
        """What joint densities are fitted to."""
        return joint_vectors(self.reader.features(readings), self.reader.profile(readings), feature_scale)

    def joint_densities(self) -> JointDensities:
        """`joint`, or an error that says why there is none."""
        if self.joint is None:
            raise InputError("this model has a softmax head and no class densities; train a GRN instead")
        return self.joint

    def forward(self, frames: Tensor) -> Tensor:
        """Frames at any gain, or images, of any size to log posteriors of shape (n, n_classes)."""
        return (self.log_likelihood(frames) + self.log_prior).log_softmax(1)

    def per_window(self, function: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
        """The mean of `function` over the readings of each frame's `windows`, weighted by their power.

        A sum would treat windows as independent evidence, but they share one channel and one mismatch.
        """
        if frames.shape[1:] == self.shape:
            return function(self.reader.read(frames))
        cut = self.windows(self.inputs.level(frames))
        if cut.shape[1] == 1:
            return function(self.reader.read(cut[:, 0]))
        weights = F.normalize(cut.square().sum((2, 3)), p=1)
        values = function(self.reader.read(cut.flatten(0, 1)))
        return torch.einsum("nw,nw...->n...", weights, values.unflatten(0, cut.shape[:2]))

    def windows(self, frames: Tensor) -> Tensor:
        """Views of the trained shape: (n, count, *shape). A short frame fills one; an image is resized."""
        self.require(kind_of(frames.shape[1:]), "the input")
        if self.pads:
            frames = F.pad(frames, (0, max(self.length - frames.shape[2], 0)))
        return self.inputs.windows(frames, self.shape)
