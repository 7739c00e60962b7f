"""The GRN paper's radio networks (its figure 4b)."""

from itertools import pairwise

import torch
from torch import nn

_INPUT_MEAN, _INPUT_DEVIATION = 0.5, 0.1  # roughly, of IQ values scaled to [0, 1]


def paper_cnn(length: int, *, filters: tuple[int, int] = (256, 80), dropout: float = 0.5) -> nn.Module:
    """The base network, up to its last hidden layer.

    The paper gives no starting weights. From torch's, the constant in inputs scaled to [0, 1] drowns the
    signal, so the first layer starts as if they were standardised.
    """
    first, second = nn.Conv2d(1, filters[0], (1, 3)), nn.Conv2d(*filters, (2, 3))
    assert first.bias is not None
    with torch.no_grad():
        first.weight /= _INPUT_DEVIATION
        first.bias -= _INPUT_MEAN * first.weight.sum((1, 2, 3))
    layers: list[list[nn.Module]] = [
        [first],
        [second, nn.Flatten()],
        [nn.Linear(filters[1] * (length - 4), 256)],
        [nn.Linear(256, 64)],
        [nn.Linear(64, 32)],
    ]
    steps = [step for layer in layers for step in (*layer, nn.ReLU(), nn.Dropout(dropout))]
    return nn.Sequential(nn.Unflatten(1, (1, 2)), *steps)


def lenet(length: int) -> nn.Module:
    """LeNet-5 in one dimension: the attacker's stand-in. The paper names it without giving its sizes."""
    return nn.Sequential(
        nn.Unflatten(2, (1, length)),
        nn.Conv2d(2, 16, (1, 5), padding=(0, 2)),
        nn.MaxPool2d((1, 2)),
        nn.ReLU(),
        nn.Conv2d(16, 16, (1, 5), padding=(0, 2)),
        nn.MaxPool2d((1, 2)),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * (length // 4), 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
    ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


# The GRN paper's image networks, up to their last hidden layer. Both take pixels of any size.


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
