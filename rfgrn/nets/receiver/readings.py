"""The three shapes that measurements come in."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from rfgrn.radio.blind.series import TINY

N_LEVELS = 24
# Half an octave each, once there is room: DFT bins or lags up to half a frame.
BAND_EDGES = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512, 724, 1024, 1448, 2048)
N_BANDS = len(BAND_EDGES) - 1
_BAND_WIDTHS = np.diff(BAND_EDGES).tolist()
_BAND_MEANS = np.diag(1 / np.array(_BAND_WIDTHS, np.float32)).repeat(_BAND_WIDTHS, axis=0)


@dataclass
class Readings:
    """Measurements of a batch, collected by shape.

    Attributes
    ----------
    numbers : list of Tensor of shape (n, ...)
    levels : list of Tensor of shape (n, ...)
        Histograms, in runs of `N_LEVELS` values.
    bands : list of Tensor of shape (n, any, N_BANDS)
        Curves over the time scale, from the shortest to the longest.
    """

    numbers: list[Tensor] = field(default_factory=list)
    levels: list[Tensor] = field(default_factory=list)
    bands: list[Tensor] = field(default_factory=list)

    def flat(self) -> Tensor:
        """Bands, levels and numbers side by side."""
        return torch.cat([values.flatten(1) for values in (*self.bands, *self.levels, *self.numbers)], dim=1)

    def add_histogram(
        self, values: Tensor, weights: Tensor, low: float | Tensor, high: float | Tensor, rows: int = 1
    ) -> None:
        """The root of the share of weight at each level; roots have the same noise at any share."""
        shares = binned(values, weights, low, high, rows * N_LEVELS) / (weights.sum(-1, keepdim=True) + TINY)
        self.levels.append((shares + 1e-4).sqrt())

    def add_histograms(self, *histograms: tuple[Tensor, Tensor, float, float]) -> None:
        """`add_histogram` for several series of one length, in as few operations as one takes."""
        values, weights, lows, highs = zip(*histograms, strict=True)
        low, high = torch.tensor([lows, highs], dtype=values[0].dtype, device=values[0].device)[:, :, None]
        self.add_histogram(torch.stack(values, dim=1), torch.stack(weights, dim=1), low, high)


def binned(
    values: Tensor, weights: Tensor, low: float | Tensor, high: float | Tensor, count: int = N_LEVELS
) -> Tensor:
    """Sums of weights at `count` levels, each shared between the two nearest so that it has a gradient."""
    place = ((values - low) * ((count - 1) / (high - low))).nan_to_num().clamp(0, count - 1.001)
    below = place.long()
    upper = weights * (place - below)
    sums = values.new_zeros(*values.shape[:-1], count)
    return sums.scatter_add(-1, below, weights - upper) + sums.scatter_add(-1, below, upper).roll(1, -1)


def by_band(curves: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the maximum of each band along the last axis."""
    inside = curves[..., BAND_EDGES[0] : BAND_EDGES[-1]]
    means = inside @ torch.as_tensor(_BAND_MEANS, dtype=curves.dtype, device=curves.device)
    return means, torch.stack([band.amax(-1) for band in inside.split(_BAND_WIDTHS, -1)], -1)


def decades(ratio: Tensor, floor: float = 1e-5) -> Tensor:
    """A logarithm that levels off at `floor`."""
    return (ratio + floor).log() / math.log(10)
