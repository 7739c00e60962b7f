"""The whole decision as one torch module: raw frames to log posteriors."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rfgrn.data.transforms import unit_power
from rfgrn.errors import InputError
from rfgrn.grn.calibration import Temperature
from rfgrn.grn.joint import JointDensities, joint_vectors
from rfgrn.grn.readers import PlainReader, StagedReader
from rfgrn.grn.recipe import Recipe
from rfgrn.nets import NETWORKS
from rfgrn.nets.staged import Staged

_NEVER = -1e6  # the log prior of a class that is ruled out; -inf would spoil gradients
_LOGIT_OFFSET = 3.0  # keeps rectified logits from starting at zero, where they never learn


class Classifier(nn.Module):
    """Normalisation, network, head, temperature and priors.

    Attributes
    ----------
    length : int
        Samples in the frames that the network was trained on; see `per_window` for others.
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
        self, recipe: Recipe, n_classes: int, length: int, bounds: tuple[float, float] | None, *, tuned: bool
    ) -> None:
        super().__init__()
        if recipe.network not in NETWORKS:
            raise InputError(f"network is {recipe.network!r}; choose from {', '.join(NETWORKS)}")
        network = NETWORKS[recipe.network]
        self.length, self.bounds = length, bounds
        self.network = network.build(length)
        self.pads = tuned or isinstance(self.network, Staged)
        self.reader: PlainReader | StagedReader = PlainReader(self.network, bounds)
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
        """(n, 2, any length) to (n, n_features)."""
        return self.per_window(self.reader.features, frames)

    def log_likelihood(self, frames: Tensor) -> Tensor:
        """Calibrated log p(frame | class), up to a constant in each row."""
        if self.temperature.n_classes < len(self.log_prior):
            return self.assess(frames)[0]
        return self.temperature(self.per_window(self.scores, frames))

    def log_density(self, frames: Tensor) -> Tensor:
        """log Σ_class p(features, profile | class): how like its training each frame is."""
        return self.per_window(self.evidence, frames)[:, -1]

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
        """`evidence` to calibrated log-likelihoods and the log density."""
        n_trained = self.temperature.n_classes
        trained, joint = self.temperature(evidence[:, :n_trained]), evidence[:, n_trained:-1]
        # An added class gets its odds against the trained ones, whose odds among themselves stay.
        odds = joint[:, n_trained:] - joint[:, :n_trained].logsumexp(1, keepdim=True)
        return torch.cat([trained, odds + trained.logsumexp(1, keepdim=True)], dim=1), evidence[:, -1]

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
        """(n, 2, any length) at any gain to log posteriors of shape (n, n_classes)."""
        return (self.log_likelihood(frames) + self.log_prior).log_softmax(1)

    def per_window(self, function: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
        """The mean of `function` over the readings of each frame's `windows`, weighted by their power.

        A sum would treat windows as independent evidence, but they share one channel and one mismatch.
        """
        if frames.shape[2] == self.length:
            return function(self.reader.read(frames))
        cut = self.windows(unit_power(frames))
        weights = F.normalize(cut.square().sum((2, 3)), p=1)
        values = function(self.reader.read(cut.flatten(0, 1)))
        return torch.einsum("nw,nw...->n...", weights, values.unflatten(0, cut.shape[:2]))

    def windows(self, frames: Tensor) -> Tensor:
        """Windows of the trained length, of shape (n, count, 2, length). A short frame fills one."""
        if self.pads:
            frames = F.pad(frames, (0, max(self.length - frames.shape[2], 0)))
        return windows(frames, self.length)


def windows(frames: Tensor, length: int) -> Tensor:
    """Evenly spaced windows that cover each frame, of shape (n, count, 2, length).

    A frame that is too short is repeated to fill its one window.
    """
    available = frames.shape[2]
    starts = torch.linspace(0, max(available - length, 0), -(-available // length)).round().long()
    samples = (starts[:, None] + torch.arange(length)) % available
    return frames[:, :, samples.to(frames.device)].transpose(1, 2)
