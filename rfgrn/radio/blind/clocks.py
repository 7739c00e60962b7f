"""Symbol clocks: for each kind of keying, the series that beat at the symbol rate."""

from typing import NamedTuple

import torch
from torch import Tensor

from rfgrn.radio.blind.lines import prominence, real_spectrum, refined
from rfgrn.radio.blind.series import Series, delayed, frequency, power_of, without_mean

SLOWEST, FASTEST = 1 / 128, 0.48  # symbols a sample


class Clock(NamedTuple):
    """The strongest beat of each frame. Fields have shape (n, 1)."""

    rate: Tensor  # cycles a sample
    line: Tensor  # complex; its phase is that of the transitions between symbols
    prominence: Tensor


def linear_beats(series: Series) -> Tensor:
    """For PSK, QAM and PAM, of shape (n, 2, length): the speed of the signal's point, and its power."""
    speed = power_of(series.iq - delayed(series.iq))
    return without_mean(torch.stack([speed, series.power], dim=1), series.valid[:, None])


def frequency_beats(series: Series) -> Tensor:
    """For FSK, of shape (n, 2, length): how fast the frequency changes, and how far out it is."""
    radians, trust = frequency(series.turn + delayed(series.turn))
    change = (radians - delayed(radians, 2)).abs()
    beats = torch.stack([change, delayed(radians).abs()], dim=1)
    return without_mean(beats, (trust * delayed(trust, 2))[:, None])


def strongest_clock(beats: Tensor, spectra: Tensor | None = None) -> Clock:
    """The clock in `linear_beats` or `frequency_beats`, whose `real_spectrum` may be at hand."""
    lines = prominence(real_spectrum(beats) if spectra is None else spectra).sum(1)
    first, last = (round(rate * beats.shape[2]) for rate in (SLOWEST, FASTEST))
    height, best = lines[:, first:last].max(1, keepdim=True)
    return Clock(*refined(beats[:, 0], first + best), height)
