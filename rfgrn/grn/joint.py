"""Class densities over features and profile together, for what the network was never trained on.

The features keep what tells the known classes apart, and the profile what they ignore, such as
bandwidth. The head cannot serve here: its noise floor blurs the very detail that marks a stranger.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from rfgrn.grn.head import ClassDensities
from rfgrn.grn.recipe import Recipe
from rfgrn.mixture.density import Mixture

JOINT_FIT = replace(Recipe(), max_components=8, max_rank=20)  # whatever the model's own recipe


class JointDensities(nn.Module):
    """log p(features, profile | class)."""

    def __init__(self, feature_scale: float, mixtures: Sequence[Mixture]) -> None:
        super().__init__()
        self.feature_scale, self.densities = feature_scale, ClassDensities(mixtures)

    def forward(self, features: Tensor, profiles: Tensor) -> Tensor:
        """To (n, n_classes)."""
        return self.densities(joint_vectors(features, profiles, self.feature_scale))


def joint_vectors(features: Tensor, profiles: Tensor, feature_scale: float) -> Tensor:
    """What the densities model."""
    return torch.cat([feature_scale * features, profiles], dim=1)
