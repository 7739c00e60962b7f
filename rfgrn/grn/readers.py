"""From windows to *readings*, which need no weights, and from readings to features and profiles."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rfgrn.data.profile import profile
from rfgrn.data.transforms import unit_power, unit_range
from rfgrn.grn.inputs import INPUTS
from rfgrn.nets.staged import Staged

_PROFILE_SIZE = 56
_EXCERPT = 1024  # samples; a profile of a whole window would take half as long as all the measurements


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
