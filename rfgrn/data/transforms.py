"""Differentiable transforms of IQ frames and of images.

Frames are tensors of shape (n, 2, length), I then Q. Their transforms have finite values and gradients at any
gain from 1e-30 to 1e30 in float32, and on an all-zero frame.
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

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as Pillow converts
_GRID = 3
_FLAT = 1e-4  # the squared slope under which a patch has no direction
_EDGE_FLOOR = 0.003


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


def own_lengths(frames: Tensor) -> Tensor:
    """The samples of each frame before its trailing zeros, of shape (n,); at least 1."""
    counts = torch.arange(1, frames.shape[2] + 1, device=frames.device)
    return ((frames != 0).any(1) * counts).amax(1).clamp_min(1)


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


# Functions of images, which are tensors of shape (n, channels, height, width) in [0, 1].


def centred(images: Tensor) -> Tensor:
    """Pixels of about zero mean and unit spread, channels last in memory as the fastest kernels want."""
    return (4 * images - 2).contiguous(memory_format=torch.channels_last)


def resized(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Images stretched to `shape`, and turned grey or given three equal channels if it says so."""
    channels, *size = shape
    if images.shape[1] > channels:
        images = torch.einsum("nchw,c->nhw", images, images.new_tensor(_LUMA))[:, None]
    return F.interpolate(images, size, mode="bilinear", antialias=True).expand(-1, channels, -1, -1)


def image_profile(images: Tensor) -> Tensor:
    """Edge strength in four directions, brightness and two colour differences, on a 3 × 3 grid: (n, 63).

    Raw pixels of one class differ in position and detail, so their densities say little about the class.
    The parts are weighted to vary about equally on photographs.
    """
    grey = images.mean(1, keepdim=True)
    falling = grey[..., 1:, 1:] - grey[..., :-1, :-1]
    rising = grey[..., 1:, :-1] - grey[..., :-1, 1:]
    slopes = torch.cat([falling, rising, (rising + falling) / 2**0.5, (rising - falling) / 2**0.5], dim=1)
    # |gradient| cos⁴(its angle to each direction): a smooth histogram of gradients.
    edges = slopes.square().square() * (falling.square() + rising.square() + _FLAT).rsqrt() ** 3
    colours = torch.cat([4 * grey, 15 * (images[:, [0, -1]] - grey)], dim=1)
    edges, colours = (F.adaptive_avg_pool2d(part, _GRID) for part in (edges, colours))
    return torch.cat([2 * (edges + _EDGE_FLOOR).log(), colours], dim=1).flatten(1)


def shifted(images: Tensor, generator: torch.Generator) -> Tensor:
    """Mirror half of the images, and move each by whole pixels, up to an eighth of its size."""
    sizes = torch.tensor(images.shape[:1:-1])  # width, then height, as in a sampling grid
    reach = sizes // 8
    pixels = (torch.rand(len(images), 2, generator=generator) * (2 * reach + 1)).floor() - reach
    mirror = torch.diag_embed(_mirror(len(images), generator))
    return _sampled(images, mirror, 2 * pixels / sizes, "nearest", "reflection")


def warped(images: Tensor, generator: torch.Generator) -> Tensor:
    """The GRN paper's CIFAR-100 augmentation.

    Turns of up to 10°, a zoom of 0.8 to 1.2 and shifts of up to 20% along each axis, and mirroring. Edge
    pixels fill the gaps.
    """
    draws = 2 * torch.rand(len(images), 5, generator=generator) - 1
    angle, zoom, shift = torch.deg2rad(10 * draws[:, 0]), 1 + 0.2 * draws[:, 1:3], 0.2 * draws[:, 3:]
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
    linear = turn * (zoom * _mirror(len(images), generator))[:, None]
    return _sampled(images, linear, 2 * shift, "bilinear", "border")


def _mirror(n: int, generator: torch.Generator) -> Tensor:
    """Factors for the two axes, of shape (n, 2): ±1 across, and 1 down."""
    return torch.stack([2 * torch.randint(2, (n,), generator=generator) - 1.0, torch.ones(n)], dim=1)


def _sampled(images: Tensor, linear: Tensor, shift: Tensor, mode: str, padding: str) -> Tensor:
    """Each image read at ``linear @ position + shift``, where positions run from -1 to 1."""
    maps = torch.cat([linear, shift[:, :, None]], dim=2).to(images)
    grid = F.affine_grid(maps, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, mode, padding, align_corners=False).clamp(0, 1)
