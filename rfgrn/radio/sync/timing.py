"""Timing recovery by spectral lines, for the network's features.

A *timing signal* is a nonlinear function of a frame that has a line at the symbol rate. The line's phase
gives the timing (Oerder and Meyr 1988). Each kind of keying has its own timing signals.

Each frame gets the timing of its strongest line, however weak, and the result is differentiable. The symbol
rate that is reported comes from `rfgrn.radio.parameters.clock`.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.radio.sync.baseband import (
    TINY,
    Baseband,
    block_means,
    delayed,
    frequency,
    phasor,
    power_of,
    without_mean,
)

_NEIGHBOURS = 64  # bins that set the level which a line has to stand out from
_FLOOR = 1e-3  # of the mean level, so that an empty stop band has no lines
_BLOCKS = 16
_STEPS_PER_BIN = 32

_SLOWEST, _FASTEST = 1 / 128, 0.48  # symbols a sample


def real_spectrum(series: Tensor) -> Tensor:
    """The periodogram of real series, up to just under half the sample rate."""
    return power_of(torch.fft.rfft(series)[..., :-1])


def _prominence(spectrum: Tensor) -> Tensor:
    """Each bin of a `real_spectrum` over the level around it. Without a line it is about exponential."""
    levels = block_means(spectrum, _NEIGHBOURS)
    around = F.interpolate(levels.flatten(0, -2)[:, None], scale_factor=_NEIGHBOURS, mode="linear")
    return spectrum / (around.reshape(spectrum.shape) + _FLOOR * levels.mean(-1, keepdim=True) + TINY)


def refine_line(series: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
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


class SymbolTiming(NamedTuple):
    """Each frame's symbol rate and timing phase. Fields have shape (n, 1)."""

    rate: Tensor  # cycles a sample
    line: Tensor  # complex; its phase is that of the transitions between symbols
    prominence: Tensor


def linear_timing_signals(baseband: Baseband) -> Tensor:
    """For PSK, QAM and PAM, of shape (n, 2, length): the speed of the signal's point, and its power."""
    speed = power_of(baseband.iq - delayed(baseband.iq))
    return without_mean(torch.stack([speed, baseband.power], dim=1), baseband.valid[:, None])


def fsk_timing_signals(baseband: Baseband) -> Tensor:
    """For FSK, of shape (n, 2, length): how fast the frequency changes, and how far out it is."""
    radians, trust = frequency(baseband.turn + delayed(baseband.turn))
    change = (radians - delayed(radians, 2)).abs()
    signals = torch.stack([change, delayed(radians).abs()], dim=1)
    return without_mean(signals, (trust * delayed(trust, 2))[:, None])


def recover_timing(signals: Tensor, spectra: Tensor | None = None) -> SymbolTiming:
    """The strongest line in each frame's timing signals, whose `real_spectrum` may be at hand."""
    lines = _prominence(real_spectrum(signals) if spectra is None else spectra).sum(1)
    first, last = (round(rate * signals.shape[2]) for rate in (_SLOWEST, _FASTEST))
    height, best = lines[:, first:last].max(1, keepdim=True)
    return SymbolTiming(*refine_line(signals[:, 0], first + best), height)
