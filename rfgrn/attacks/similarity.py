"""How alike two images look: the structural similarity index (Wang et al. 2004)."""

import torch
from torch import Tensor

from rfgrn.attacks.budget import check_inputs
from rfgrn.attacks.model import batches
from rfgrn.errors import InputError

_WINDOW, _SIGMA = 11, 1.5  # pixels
_C1, _C2 = 0.01**2, 0.03**2  # for a range of 1


def ssim(x: Tensor, perturbed: Tensor) -> Tensor:
    """The mean SSIM of each pair of images over channels and window positions: 1 if they are the same.

    The window is Wang's 11 × 11 Gaussian, cut down for an image that is smaller.

    Parameters
    ----------
    x, perturbed : Tensor of shape (n, channels, height, width)
        Pixels from 0 to 1.

    Returns
    -------
    Tensor of shape (n,)

    Examples
    --------
    >>> x = torch.rand(2, 3, 16, 16)
    >>> ssim(x, x).round(decimals=6).tolist()
    [1.0, 1.0]
    """
    check_inputs(x)
    check_inputs(perturbed, "perturbed")
    if x.ndim != 4 or x.shape != perturbed.shape:
        raise InputError(
            f"x has shape {tuple(x.shape)} and perturbed {tuple(perturbed.shape)}; "
            "give both as (n, channels, height, width)"
        )
    down, across = (_window_matrix(size).to(x.device) for size in x.shape[2:])
    indices = []
    for part in batches(x):
        a, b = x[part].double(), perturbed[part].double()  # variances are differences of near-equal numbers
        mean_a, mean_b, squares, product = down @ torch.stack([a, b, a * a + b * b, a * b]) @ across.T
        mean_squares, mean_product = mean_a**2 + mean_b**2, mean_a * mean_b
        luminance = (2 * mean_product + _C1) / (mean_squares + _C1)
        structure = (2 * (product - mean_product) + _C2) / (squares - mean_squares + _C2)
        indices.append((luminance * structure).mean((1, 2, 3)))
    return torch.cat(indices)


def _window_matrix(size: int) -> Tensor:
    """A row of weights for each position at which the window fits along an axis of `size` pixels."""
    width = min(_WINDOW, size)
    pixels = torch.arange(size, dtype=torch.float64)
    offsets = pixels - pixels[: size - width + 1, None] - (width - 1) / 2
    weights = torch.exp(-(offsets**2) / (2 * _SIGMA**2)) * (offsets.abs() < width / 2)
    return weights / weights.sum(1, keepdim=True)
