"""Spectral lines, which is how clocks and carriers show themselves."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.radio.blind.series import TINY, block_means, phasor, power_of

_NEIGHBOURS = 64  # bins that set the level which a line has to stand out from
_FLOOR = 1e-3  # of the mean level, so that an empty stop band has no lines
_BLOCKS = 16
_STEPS_PER_BIN = 32


def real_spectrum(series: Tensor) -> Tensor:
    """The periodogram of real series, up to just under half the sample rate."""
    return power_of(torch.fft.rfft(series)[..., :-1])


def prominence(spectrum: Tensor) -> Tensor:
    """Each bin of a `real_spectrum` over the level around it. Without a line it is about exponential."""
    levels = block_means(spectrum, _NEIGHBOURS)
    around = F.interpolate(levels.flatten(0, -2)[:, None], scale_factor=_NEIGHBOURS, mode="linear")
    return spectrum / (around.reshape(spectrum.shape) + _FLOOR * levels.mean(-1, keepdim=True) + TINY)


def refined(series: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
    """A line's frequency in cycles a sample and its complex sum, given the nearest of the series' DFT bins.

    Parameters
    ----------
    series : Tensor of shape (n, length), real or complex
    bins : Tensor of shape (n, 1)
    """
    length, device = series.shape[1], series.device
    blocks = block_means(series * _tone(-bins / length, length), length // _BLOCKS)
    shifts = torch.linspace(-1, 1, 2 * _STEPS_PER_BIN + 1, device=device)
    middles = (torch.arange(_BLOCKS, device=device) + 0.5) / _BLOCKS
    sums = blocks @ phasor(-2 * torch.pi * middles[:, None] * shifts)
    best = power_of(sums).argmax(1, keepdim=True)
    return (bins + shifts[best]) / length, sums.gather(1, best)


def line_at(series: Tensor, cycles: Tensor) -> Tensor:
    """The complex sum of the line of each series at a known frequency, of shape (n, 1)."""
    return (series * _tone(-cycles, series.shape[1])).sum(1, keepdim=True)


def _tone(cycles: Tensor, length: int) -> Tensor:
    return phasor(2 * torch.pi * cycles * torch.arange(length, device=cycles.device))
