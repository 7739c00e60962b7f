"""The default network for images: small enough for adversarial training on a CPU.

It halves the image at once, where most of a plain CNN's work lies. It has no batch normalisation, whose
statistics differ between clean and attacked images, and its smooth SiLU gives the training attack better
gradients than ReLU would (Xie et al. 2020).
"""

from torch import Tensor, nn

N_FEATURES = 64


class _Residual(nn.Module):
    """One convolution, added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.step = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.SiLU())

    def forward(self, hidden: Tensor) -> Tensor:
        """(n, width, rows, columns) to the same."""
        return hidden + self.step(hidden)


def compact_net(channels: int, *, width: int, depth: int) -> nn.Module:
    """Centred pixels of any size to `N_FEATURES` features, with `depth` residual steps a scale."""
    layers: list[nn.Module] = [nn.Conv2d(channels, width, 4, stride=2, padding=1), nn.SiLU()]
    for wider in (2 * width, 4 * width):
        layers += [nn.Conv2d(wider // 2, wider, 3, stride=2, padding=1), nn.SiLU()]
        layers += [_Residual(wider) for _ in range(depth)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16 * width, N_FEATURES))
