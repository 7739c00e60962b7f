"""IQ frames to vectors. All take tensors of shape (n, 2, length), I then Q, and are differentiable.

Values and gradients are finite at any gain from 1e-30 to 1e30 in float32, and on an all-zero frame.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

_FRAME = (1, 2)
_POWER_FLOOR = 1e-12  # of the mean power: keeps roots, logarithms and their gradients finite at zero

_BINS = 32
_SMOOTHING = 4  # samples
_LEVELS = 8
_SPECTRUM_FLOOR = 0.01  # of the mean power, so that all SNRs above 20 dB look alike


def unit_power(frames: Tensor) -> Tensor:
    """Scale each frame so that mean(I² + Q²) = 1. An all-zero frame stays zero."""
    frames = _unit_peak(frames)
    power = 2 * frames.square().mean(_FRAME, keepdim=True)
    return frames * _nonzero(power).rsqrt()


def unit_range(frames: Tensor, bounds: tuple[float, float] | None = None) -> Tensor:
    """The paper's scaling to [0, 1], with one map for I and Q.

    Parameters
    ----------
    frames : Tensor of shape (n, 2, length)
    bounds : (low, high), optional
        The values that become 0 and 1, such as the extremes of a training set; nothing is clipped.
        By default they are each frame's own extremes, so that gain makes no difference.
    """
    if bounds is not None:
        return (frames - bounds[0]) / (bounds[1] - bounds[0])
    frames = _unit_peak(frames)
    low, high = frames.amin(_FRAME, keepdim=True), frames.amax(_FRAME, keepdim=True)
    return (frames - low) / _nonzero(high - low)


def stacked_iq(frames: Tensor) -> Tensor:
    """I then Q at unit power, of shape (n, 2 * length)."""
    return unit_power(frames).flatten(1)


def amplitude_phase(frames: Tensor) -> Tensor:
    """Amplitude at unit power, then phase in units of π, of shape (n, 2 * length)."""
    i, q = unit_power(frames).unbind(1)
    power = i.square() + q.square()
    silent = power < _POWER_FLOOR  # such a sample has no phase, and an infinite gradient of it
    phase = torch.atan2(q.masked_fill(silent, 0), i.masked_fill(silent, 1))
    return torch.cat([power.clamp_min(_POWER_FLOOR).sqrt(), phase / torch.pi], dim=1)


def spectrum_db(frames: Tensor) -> Tensor:
    """The periodogram in dB over its mean, from the lowest frequency up, of shape (n, length)."""
    bins = torch.fft.fft(torch.complex(*unit_power(frames).unbind(1)), norm="ortho")
    power = bins.real.square() + bins.imag.square()
    return 10 * torch.fft.fftshift(power + _POWER_FLOOR, dim=1).log10()


# What a recipe's `input_vector` may name, beside the profile.
VECTORS: dict[str, Callable[[Tensor], Tensor]] = {
    "iq": stacked_iq,
    "amplitude-phase": amplitude_phase,
    "spectrum": spectrum_db,
    "unit-range": lambda frames: unit_range(frames).flatten(1),
}


def profile(frames: Tensor) -> Tensor:
    """Summary features: the log spectrum, then the distributions of amplitude and phase change, (n, 56).

    They ignore gain, carrier phase, timing, symbols and length. Raw frames of one class differ in all of
    those, so their densities say little about the class. The distributions are weighted to vary about as
    much as the spectrum does.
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


def _unit_peak(frames: Tensor) -> Tensor:
    """Bring frames near 1, where squares neither overflow nor vanish.

    Every caller's result is independent of gain, so its gradient is exact without the peak's own.
    """
    return frames / _nonzero(frames.detach().abs().amax(_FRAME, keepdim=True))


def _nonzero(divisor: Tensor) -> Tensor:
    return divisor.masked_fill(divisor == 0, 1)
