"""The whole decision as one torch module: raw frames to log posteriors."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.data.transforms import unit_power, unit_range
from rfgrn.errors import InputError
from rfgrn.grn.calibration import Temperature
from rfgrn.grn.densities import INPUT_VECTORS
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.recipe import Recipe
from rfgrn.nets import NETWORKS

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
    input_densities : ClassDensities or None
        Over `input_vector`. They give the soft labels, and help to tell unknown and added classes.
    temperature : Temperature
        For the classes that the network was trained on, which come before any added since.
    """

    log_prior: Tensor

    def __init__(
        self, recipe: Recipe, n_classes: int, length: int, bounds: tuple[float, float] | None
    ) -> None:
        super().__init__()
        network = NETWORKS[recipe.network]
        self.length, self.bounds = length, bounds
        self.network = network.build(length)
        logits = nn.Linear(network.n_features, n_classes)
        nn.init.constant_(logits.bias, _LOGIT_OFFSET)
        self.head: nn.Module = nn.Sequential(logits, nn.ReLU() if recipe.rectified_logits else nn.Identity())
        self.input_vector = INPUT_VECTORS[recipe.input_vector]
        self.input_densities: ClassDensities | None = None
        self.temperature = Temperature(n_classes)
        self.register_buffer("log_prior", torch.zeros(n_classes))

    def with_priors(self, priors: np.ndarray) -> Self:
        """The same classifier, sharing its weights, with other class probabilities."""
        other = copy.copy(self)
        other._buffers = {"log_prior": self.log_prior.new_tensor(priors).log()}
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
        n_trained = self.temperature.n_classes
        by_features = self.per_window(lambda windows: self.head(self.embed(windows)), frames)
        trained = self.temperature(by_features[:, :n_trained])
        if n_trained == by_features.shape[1]:
            return trained
        # The network never learned to set an added class apart, so its odds against the trained
        # classes come from both densities. The odds among the trained classes stay as they were.
        by_both = by_features + self.input_log_likelihood(frames)
        odds = by_both[:, n_trained:] - by_both[:, :n_trained].logsumexp(1, keepdim=True)
        return torch.cat([trained, odds + trained.logsumexp(1, keepdim=True)], dim=1)

    def input_log_likelihood(self, frames: Tensor) -> Tensor:
        """log p(input vector | class)."""
        densities = _required(self.input_densities)
        return self.per_window(lambda windows: densities(self.input_vector(windows)), frames)

    def log_density(self, frames: Tensor) -> Tensor:
        """log Σ_class p(features | class) p(input vector | class): how like its training each frame is.

        The features keep what tells the known classes apart and the input vector what they ignore,
        such as bandwidth, so each catches signals that the other misses.
        """
        _, head = self.densities()

        def of_windows(windows: Tensor) -> Tensor:
            return (head(self.embed(windows)) + self.input_log_likelihood(windows)).logsumexp(1)

        return self.per_window(of_windows, frames)

    def densities(self) -> tuple[ClassDensities, ClassDensities]:
        """The class densities of the input vectors and of the features."""
        return _required(self.input_densities), _required(self.head)

    def forward(self, frames: Tensor) -> Tensor:
        """(n, 2, any length) at any gain to log posteriors of shape (n, n_classes)."""
        return (self.log_likelihood(frames) + self.log_prior).log_softmax(1)

    def per_window(self, function: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
        """The mean of `function` over each frame's `windows`.

        A sum would treat windows as independent evidence, but they share one channel and one mismatch.
        """
        if frames.shape[2] == self.length:
            return function(frames)
        cut = windows(frames, self.length)
        return function(cut.flatten(0, 1)).unflatten(0, cut.shape[:2]).mean(1)


def _required(part: nn.Module | None) -> ClassDensities:
    if not isinstance(part, ClassDensities):
        raise InputError("this model has a softmax head and no class densities; train a GRN instead")
    return part


def windows(frames: Tensor, length: int) -> Tensor:
    """Evenly spaced windows that cover each frame, of shape (n, count, 2, length).

    A frame that is too short is repeated to fill its one window.
    """
    available = frames.shape[2]
    starts = torch.linspace(0, max(available - length, 0), -(-available // length)).round().long()
    samples = (starts[:, None] + torch.arange(length)) % available
    return frames[:, :, samples.to(frames.device)].transpose(1, 2)
