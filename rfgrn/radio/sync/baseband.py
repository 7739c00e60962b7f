"""A tuned frame as complex baseband, with its envelope and instantaneous frequency."""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

TINY = 1e-9  # keeps roots, angles and their gradients finite at zero
_GATE_POWER = 0.1  # of the level while on: under this, a sample's phase is mostly noise


class Baseband(NamedTuple):
    """Frames of shape (n, length), with zeros after their end.

    Attributes
    ----------
    iq : complex Tensor
        Moved so that its spectrum's centroid is at zero, and scaled so that its power is 1 while it is on.
    valid : Tensor
        1 up to the frame's last sample that is not zero, then 0.
    turn : complex Tensor
        Each sample times the conjugate of the one before.
    centroid : Tensor of shape (n, 1)
        Where the centroid was, in radians a sample.
    """

    iq: Tensor
    valid: Tensor
    power: Tensor
    turn: Tensor
    centroid: Tensor


def to_baseband(frames: Tensor) -> Baseband:
    """Centre and level unit-power frames of shape (n, 2, length)."""
    time = torch.arange(frames.shape[2], device=frames.device)
    iq, power = torch.complex(*frames.unbind(1)), frames.square().sum(1)
    valid = (time <= ((power > 0) * time).amax(1, keepdim=True)).to(frames.dtype)
    level = mean(power, power) + TINY
    turn = iq * delayed(iq).conj()
    centroid = angle(turn.sum(1, keepdim=True))
    # A change of the centroid only slides the spectrum past its bins. That gradient is large and swings
    # with each bin, so it would drown the one that an attack needs.
    iq = iq * phasor(-centroid.detach() * time) * level.rsqrt()
    return Baseband(iq, valid, power / level, turn * (phasor(-centroid) / level), centroid)


def frequency(turn: Tensor) -> tuple[Tensor, Tensor]:
    """The instantaneous frequency about its mean, in radians a sample, and its reliability from 0 to 1."""
    strength = power_of(turn)
    trust, radians = strength / (strength + _GATE_POWER**2), angle(turn)
    return radians - mean(radians, trust), trust


def mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean along the last axis, which is kept."""
    return (values * weights).sum(-1, keepdim=True) / (weights.sum(-1, keepdim=True) + TINY)


def rms(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted root mean square along the last axis, which is kept."""
    return (mean(values.square(), weights) + TINY).sqrt()


def without_mean(values: Tensor, weights: Tensor) -> Tensor:
    """`values` about their weighted mean, and faded out where the weights are small."""
    return (values - mean(values, weights)) * weights


def delayed(values: Tensor, lag: int = 1) -> Tensor:
    """`values`, later along the last axis."""
    return F.pad(values[..., :-lag], (lag, 0))


def block_means(values: Tensor, size: int) -> Tensor:
    """The means of consecutive blocks along the last axis, whose length must be a multiple of `size`."""
    blocks = values.unflatten(-1, (-1, size))
    if size <= 4:  # torch reduces a very short axis slowly
        return reduce(torch.add, blocks.unbind(-1)) * (1 / size)
    return blocks.sum(-1) * (1 / size)


def interpolated(values: Tensor, times: Tensor) -> Tensor:
    """Each row of `values` at its own fractional `times`, which are held within the row."""
    times = times.clamp(0, values.shape[1] - 1.01)
    before = times.long()
    early = values.gather(1, before)
    return early + (values.gather(1, before + 1) - early) * (times - before)


def power_of(iq: Tensor) -> Tensor:
    """|iq|²."""
    real, imag = iq.real, iq.imag
    return (real * real).addcmul(imag, imag)


def angle(iq: Tensor) -> Tensor:
    """The phase, with a finite gradient at zero."""
    return torch.atan2(iq.imag.contiguous(), iq.real + TINY)


def phasor(radians: Tensor) -> Tensor:
    """exp(j radians)."""
    return torch.complex(radians.cos(), radians.sin())
