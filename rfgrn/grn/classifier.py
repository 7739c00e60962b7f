"""The whole decision as one torch module: raw frames to log posteriors."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rfgrn.data.transforms import unit_power, unit_range
from rfgrn.errors import InputError
from rfgrn.grn.calibration import Temperature
from rfgrn.grn.joint import JointDensities
from rfgrn.grn.recipe import Recipe
from rfgrn.nets import NETWORKS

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
    head : nn.Module
        Features to class log-likelihoods. A linear layer, until densities replace it.
    joint : JointDensities or None
        For unknown and added classes. Added classes come last, and the head does not have them.
    """

    log_prior: Tensor

    def __init__(
        self, recipe: Recipe, n_classes: int, length: int, bounds: tuple[float, float] | None
    ) -> None:
        super().__init__()
        if recipe.network not in NETWORKS:
            raise InputError(f"network is {recipe.network!r}; choose from {', '.join(NETWORKS)}")
        network = NETWORKS[recipe.network]
        self.length, self.bounds = length, bounds
        self.network = network.build(length)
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

    def embed(self, windows: Tensor) -> Tensor:
        """The network's features of frames of the trained length."""
        windows = unit_power(windows)
        return self.network(windows if self.bounds is None else unit_range(windows, self.bounds))

    def logits(self, windows: Tensor) -> Tensor:
        """What training works on: log posteriors, neither tempered nor normalised."""
        return self.head(self.embed(windows)) + self.log_prior

    def features(self, frames: Tensor) -> Tensor:
        """(n, 2, any length) to (n, n_features)."""
        return self.per_window(self.embed, frames)

    def log_likelihood(self, frames: Tensor) -> Tensor:
        """Calibrated log p(frame | class), up to a constant in each row."""
        trained = self.temperature(self.per_window(lambda windows: self.head(self.embed(windows)), frames))
        n_trained = trained.shape[1]
        if n_trained == len(self.log_prior):
            return trained
        # An added class gets its odds against the trained ones, whose odds among themselves stay.
        joint = self.per_window(self._joint_log_likelihood, frames)
        odds = joint[:, n_trained:] - joint[:, :n_trained].logsumexp(1, keepdim=True)
        return torch.cat([trained, odds + trained.logsumexp(1, keepdim=True)], dim=1)

    def log_density(self, frames: Tensor) -> Tensor:
        """log Σ_class p(features, profile | class): how like its training each frame is."""
        return self.per_window(lambda windows: self._joint_log_likelihood(windows).logsumexp(1), frames)

    def joint_densities(self) -> JointDensities:
        """`joint`, or an error that says why there is none."""
        if self.joint is None:
            raise InputError("this model has a softmax head and no class densities; train a GRN instead")
        return self.joint

    def _joint_log_likelihood(self, windows: Tensor) -> Tensor:
        return self.joint_densities()(windows, self.embed(windows))

    def forward(self, frames: Tensor) -> Tensor:
        """(n, 2, any length) at any gain to log posteriors of shape (n, n_classes)."""
        return (self.log_likelihood(frames) + self.log_prior).log_softmax(1)

    def per_window(self, function: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
        """The mean of `function` over each frame's `windows`, weighted by power so that silence has no say.

        A sum would treat windows as independent evidence, but they share one channel and one mismatch.
        """
        if frames.shape[2] == self.length:
            return function(frames)
        cut = windows(unit_power(frames), self.length)
        weights = F.normalize(cut.square().sum((2, 3)), p=1)
        return torch.einsum(
            "nw,nw...->n...", weights, function(cut.flatten(0, 1)).unflatten(0, cut.shape[:2])
        )


def windows(frames: Tensor, length: int) -> Tensor:
    """Evenly spaced windows that cover each frame, of shape (n, count, 2, length).

    A frame that is too short is repeated to fill its one window.
    """
    available = frames.shape[2]
    starts = torch.linspace(0, max(available - length, 0), -(-available // length)).round().long()
    samples = (starts[:, None] + torch.arange(length)) % available
    return frames[:, :, samples.to(frames.device)].transpose(1, 2)
