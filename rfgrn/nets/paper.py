"""The GRN paper's radio networks (its figure 4b)."""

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
