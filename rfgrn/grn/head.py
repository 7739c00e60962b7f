"""The MAP head: class-conditional densities of the features, as torch modules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.grn.recipe import Recipe
from rfgrn.mixture.density import Mixture, Terms, log_joint, stacked_loadings

# α|y|² and |u|² cancel in a distance; past this size float32 would lose more than 0.001 nats.
_FLOAT32_LIMIT = 1e4

JOINT_FIT = replace(Recipe(), max_components=8, max_rank=20)  # whatever the model's own recipe


class ClassDensities(nn.Module):
    """log p(vector | class) for one mixture a class, with all components in one matrix product."""

    slots: Tensor  # (n_classes, most components): each class's places among all components
    padding: Tensor  # like `slots`: -inf past a class's last component

    def __init__(self, mixtures: Sequence[Mixture]) -> None:
        super().__init__()
        self.mixtures = tuple(mixtures)
        joined = _joined(mixtures)
        terms = joined.terms
        reach = ((joined.means - terms.centre) ** 2).sum(1) + (joined.loadings**2).sum((1, 2))
        dtype = torch.float32 if reach.max() * terms.precision.max() < _FLOAT32_LIMIT else torch.float64
        for name, values in terms._asdict().items():
            self.register_buffer(name, torch.tensor(values, dtype=dtype), persistent=False)

        counts = torch.tensor([len(mixture.weights) for mixture in mixtures])[:, None]
        places = torch.arange(int(counts.max()))
        slots = counts.cumsum(0) - counts + places.minimum(counts - 1)
        self.register_buffer("slots", slots, persistent=False)
        self.register_buffer("padding", (places < counts).to(dtype).log(), persistent=False)

    def forward(self, vectors: Tensor) -> Tensor:
        """(n, n_dims) to (n, n_classes)."""
        terms = Terms(*(self.get_buffer(name) for name in Terms._fields))
        components = log_joint(vectors.to(terms.centre.dtype), terms)
        return (components[:, self.slots] + self.padding).logsumexp(2).to(vectors.dtype)


def _joined(mixtures: Sequence[Mixture]) -> Mixture:
    """All components side by side, each with its weight within its own class."""
    return Mixture(
        np.concatenate([mixture.weights for mixture in mixtures]),
        np.concatenate([mixture.means for mixture in mixtures]),
        stacked_loadings([loadings for mixture in mixtures for loadings in mixture.loadings]),
        np.concatenate([mixture.noise_variances for mixture in mixtures]),
    )


class JointDensities(nn.Module):
    """log p(features, profile | class), for the open-set test and for added classes.

    The features keep what tells the known classes apart, and the profile what they ignore, such as
    bandwidth. The head cannot serve here: its noise floor blurs what marks an out-of-distribution signal.
    """

    def __init__(self, feature_scale: float, mixtures: Sequence[Mixture]) -> None:
        super().__init__()
        self.feature_scale, self.densities = feature_scale, ClassDensities(mixtures)

    def forward(self, features: Tensor, profiles: Tensor) -> Tensor:
        """To (n, n_classes)."""
        return self.densities(joint_vectors(features, profiles, self.feature_scale))


def joint_vectors(features: Tensor, profiles: Tensor, feature_scale: float) -> Tensor:
    """The scaled features followed by the profile."""
    return torch.cat([feature_scale * features, profiles], dim=1)
