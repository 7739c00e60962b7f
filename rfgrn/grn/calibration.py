"""Making probabilities mean what they say."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_PRIOR_PRECISION = 1.0  # a standard normal prior on the weights: few frames change little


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
