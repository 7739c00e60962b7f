"""The learned part: convolutions along the histograms and time scales, then dense layers."""

import torch
from torch import Tensor, nn

from rfgrn.nets.receiver.extended import ExtendedFeatures
from rfgrn.nets.receiver.features import N_BANDS, N_LEVELS, ExpertFeatures
from rfgrn.nets.staged import Staged

N_FEATURES = 64
_CURVES = 24
_CHANNELS = 64
_WIDTH = 256
_DROPOUT = 0.1
_JITTER = 0.4  # standard deviations, at most; keeps the layers from learning single frames by heart


def receiver_net() -> Staged:
    """Unit-power frames of up to 4,096 samples to `N_FEATURES` features."""
    encoder = _FeatureEncoder(histograms=33, numbers=253)
    return Staged(ExpertFeatures(), encoder, sum(encoder.sizes))


def extended_receiver_net() -> Staged:
    """The same, from `ExtendedFeatures`."""
    encoder = _FeatureEncoder(histograms=43, numbers=349)
    return Staged(ExtendedFeatures(), encoder, sum(encoder.sizes))


class _Standardise(nn.Module):
    """Zero mean and unit variance, as of the first training batch. Fine-tuning leaves it alone."""

    centre: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.zeros(size))

    def forward(self, values: Tensor) -> Tensor:
        if self.training and not self.scale.any():
            self.centre.copy_(values.detach().mean(0))
            self.scale.copy_(1 / (values.detach().std(0, correction=0) + 0.02))
        return (values - self.centre) * self.scale


class _FeatureEncoder(nn.Module):
    """Expert features to learned ones.

    A wrong bandwidth estimate shifts the curves along their axis, which convolutions take in their stride.
    """

    def __init__(self, *, histograms: int, numbers: int) -> None:
        super().__init__()
        self.sizes = (_CURVES * N_BANDS, histograms * N_LEVELS, numbers)
        self.standardise = _Standardise(sum(self.sizes))
        self.bands, self.levels = _convolutions(_CURVES), _convolutions(histograms)
        self.numbers = nn.Sequential(nn.Linear(numbers, _WIDTH), nn.GELU())
        self.merge = nn.Linear(2 * 6 * _CHANNELS + _WIDTH, _WIDTH)
        self.refine = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.features = nn.Sequential(nn.GELU(), nn.Linear(_WIDTH, N_FEATURES))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, expert: Tensor) -> Tensor:
        expert = self.standardise(expert)
        if self.training:
            expert = expert + _JITTER * (2 * torch.rand_like(expert) - 1)
        bands, levels, numbers = expert.split(self.sizes, dim=1)
        parts = [
            self.bands(bands.unflatten(1, (_CURVES, -1))),
            self.levels(levels.unflatten(1, (-1, N_LEVELS))),
            self.numbers(numbers),
        ]
        hidden = self.merge(self.dropout(torch.cat(parts, dim=1)))
        return self.features(hidden + self.refine(hidden))


def _convolutions(channels: int) -> nn.Module:
    """Curves of 21 to 24 points to 6 places of `_CHANNELS` values, flat."""
    return nn.Sequential(
        nn.Conv1d(channels, _CHANNELS, 3, stride=2, padding=1),
        nn.GELU(),
        nn.Conv1d(_CHANNELS, _CHANNELS, 3, stride=2, padding=1),
        nn.GELU(),
        nn.Flatten(),
    )
