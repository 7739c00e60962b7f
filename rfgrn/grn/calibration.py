"""Temperature scaling of the posteriors, and the class priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn import functional as F

from rfgrn.errors import InputError
from rfgrn.radio.names import canonical_name

_PRIOR_PRECISION = 1.0  # a standard normal prior on the weights: few frames change little

Priors = Mapping[Any, float] | ArrayLike | str


class Temperature(nn.Module):
    """Scales each example's log-likelihoods by one positive number, so their order never changes.

    The number is log-linear in the unscaled posterior and its entropy. One constant would not do:
    adversarial training makes a model too modest on clean strong signals, but not in noise.
    """

    weights: Tensor

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_classes = n_classes
        self.register_buffer("weights", torch.zeros(n_classes + 3))

    def forward(self, log_likelihood: Tensor) -> Tensor:
        """(n, n_classes) to the same."""
        return _scaled(log_likelihood, self.weights)

    def fit(self, log_likelihood: Tensor, log_prior: Tensor, y: Tensor) -> None:
        """Maximise the probability of held-out labels."""
        from scipy.optimize import minimize  # slow to import, and scoring needs none of it

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.tensor(values, device=y.device, requires_grad=True)
            scores = _scaled(log_likelihood.double(), weights) + log_prior
            value = F.cross_entropy(scores, y, reduction="sum") + _PRIOR_PRECISION / 2 * weights @ weights
            return value.item(), torch.autograd.grad(value, weights)[0].cpu().numpy()

        start = np.zeros(len(self.weights))
        self.weights.copy_(torch.from_numpy(minimize(loss, start, jac=True, bounds=[(-8, 8)] * len(start)).x))


def _scaled(log_likelihood: Tensor, weights: Tensor) -> Tensor:
    log_p = log_likelihood.log_softmax(1)
    p = log_p.exp()
    entropy = -(p * log_p).sum(1)
    log_scale = weights[0] + weights[1] * entropy + weights[2] * (p * p).sum(1) + p @ weights[3:]
    return log_p * log_scale.exp()[:, None]


def prior_vector(priors: Priors, classes: list[Any]) -> np.ndarray:
    """Probabilities in the order of `classes`, from "uniform", weights in that order, or a mapping.

    A mapping takes any spelling of a name, and gives no weight to the classes that it leaves out.
    """
    remedy = f"give 'uniform', or a weight of 0 or more for each of {', '.join(map(str, classes))}"
    if isinstance(priors, str) and priors.lower() == "uniform":
        priors = [1.0] * len(classes)
    elif isinstance(priors, Mapping):
        given = {canonical_name(str(name)): weight for name, weight in priors.items()}
        if len(given) < len(priors):
            raise InputError("priors name one class twice; give each class once")
        priors = [given.pop(canonical_name(str(name)), 0.0) for name in classes]
        if given:
            raise InputError(f"priors name {next(iter(given))!r}, which the model does not know; {remedy}")
    try:
        weights = np.array(priors, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"priors are {priors!r}; {remedy}") from error
    if weights.shape != (len(classes),) or weights.min() < 0 or not 0 < weights.sum() < np.inf:
        raise InputError(f"priors are {weights.tolist()}; {remedy}")
    return weights / weights.sum()


def most_likely_priors(log_likelihood: np.ndarray) -> np.ndarray:
    """The class shares that best explain unlabelled examples, by EM (Saerens et al. 2002).

    Each class gets one imaginary example, so that none is ruled out.
    """
    likelihood = softmax(log_likelihood.astype(float), axis=1)
    n, n_classes = likelihood.shape
    priors = np.full(n_classes, 1 / n_classes)
    for _ in range(1000):
        counts = priors * (1 / (likelihood @ priors) @ likelihood)
        priors, previous = (counts + 1) / (n + n_classes), priors
        if np.abs(priors - previous).max() < 1e-6:
            break
    return priors
