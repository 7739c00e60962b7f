"""A short vector that describes a frame whatever its gain, carrier phase, timing, symbols and length."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.data.transforms import unit_power

_BINS = 32
_SMOOTHING = 4  # samples
_LEVELS = 8
_SPECTRUM_FLOOR = 0.01  # of the mean power, so that all SNRs above 20 dB look alike


def profile(frames: Tensor) -> Tensor:
    """The log spectrum, then the distributions of amplitude and of phase change: shape (n, 56).

    Raw frames of one class differ in all that this leaves out, so densities of raw frames say little
    about the class. The distributions are weighted to vary about as much as the spectrum does.
    """
    iq = unit_power(frames)
    window = torch.hann_window(_BINS, periodic=False, dtype=iq.dtype, device=iq.device)
    segments = torch.fft.fft(torch.complex(*(iq.unfold(2, _BINS, _BINS // 4) * window).unbind(1)))
    spectrum = (segments.real.square() + segments.imag.square()).mean(1) / window.square().sum()

    smooth = torch.complex(*F.avg_pool1d(iq, _SMOOTHING, stride=1).unbind(1))
    later = smooth[:, _SMOOTHING:]
    turn = later * smooth[:, :-_SMOOTHING].conj()
    values = torch.stack([6 * later.abs(), 4 * turn.real, 4 * turn.imag], dim=1)
    levels = F.adaptive_avg_pool1d(values.sort().values, _LEVELS)
    return torch.cat([(spectrum + _SPECTRUM_FLOOR).log(), levels.flatten(1)], dim=1)
