"""The GRN paper's image networks, up to their last hidden layer. Both take pixels of any size."""

from itertools import pairwise

from torch import nn


def all_conv(channels: int, *, width: int, n_features: int, dropout: bool) -> nn.Module:
    """The base network: All-CNN-C (Springenberg et al. 2015), which has a width of 96 and 192 features.

    Its last layer, a 1 × 1 convolution averaged over the image, is the classifier's linear head.
    """

    def conv(n_in: int, n_out: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
        return [_convolution(n_in, n_out, size, stride), nn.ReLU(inplace=True)]

    return nn.Sequential(
        nn.Dropout(0.2 * dropout),
        *conv(channels, width), *conv(width, width), *conv(width, width, stride=2),
        nn.Dropout(0.5 * dropout),
        *conv(width, 2 * width), *conv(2 * width, 2 * width), *conv(2 * width, 2 * width, stride=2),
        nn.Dropout(0.5 * dropout),
        *conv(2 * width, 2 * width), *conv(2 * width, n_features, size=1),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(),
    )  # fmt: skip


def surrogate(channels: int, *, width: int, dropout: bool) -> nn.Module:
    """The attacker's network (section 4), which has a width of 32. It gives 16 × `width` features."""
    layers: list[nn.Module] = []
    widths = pairwise((channels, width, 2 * width, 4 * width))
    for (n_in, n_out), share in zip(widths, (0.2, 0.3, 0.4), strict=True):
        layers += [_convolution(n_in, n_out), nn.LeakyReLU(0.2, inplace=True), _convolution(n_out, n_out)]
        # Pooling first gives the same values, for a quarter of the work.
        layers += [nn.MaxPool2d(2), nn.LeakyReLU(0.2), nn.Dropout(share * dropout)]
    return nn.Sequential(
        *layers,
        nn.AdaptiveAvgPool2d(4),  # changes nothing at the paper's 32 × 32 pixels
        nn.Flatten(),
        nn.Linear(4 * 4 * 4 * width, 16 * width),
        nn.ReLU(),
        nn.Dropout(0.5 * dropout),
    )


def _convolution(n_in: int, n_out: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    """With He's starting weights: from torch's, the signal dies out in this many plain layers."""
    layer = nn.Conv2d(n_in, n_out, size, stride, padding=size // 2)
    nn.init.kaiming_normal_(layer.weight)
    return layer
