"""Functions of images, which are tensors of shape (n, channels, height, width) in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional as F

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as Pillow converts
_GRID = 3
_FLAT = 1e-4  # the squared slope under which a patch has no direction
_EDGE_FLOOR = 0.003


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
