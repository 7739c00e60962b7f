from functools import partial

import pytest
import torch
from torch import nn

from rfgrn import attacks

LENGTH = 32
N_CLASSES = 4


class ToneNet(nn.Module):
    """A small CNN that normalises power itself, as the real models do."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv1d(2, 12, 5, stride=2), nn.BatchNorm1d(12), nn.SiLU(), nn.Conv1d(12, 12, 3), nn.SiLU()
        )
        self.head = nn.Linear(12, N_CLASSES)

    def features(self, x):
        x = x / x.abs().amax((1, 2), keepdim=True).detach()
        return self.body(x / x.square().mean((1, 2), keepdim=True).sqrt()).mean(2)

    def forward(self, x):
        return self.head(self.features(x))


def tones(n, seed):
    """Noisy tones of random phase at RadioML's scale, with the frequency as the class."""
    generator = torch.Generator().manual_seed(seed)
    y = torch.arange(n) % N_CLASSES
    cycles = (y[:, None] - 1.5) * 0.06 * torch.arange(LENGTH) + torch.rand(n, 1, generator=generator)
    x = torch.stack([torch.cos(2 * torch.pi * cycles), torch.sin(2 * torch.pi * cycles)], dim=1)
    return 0.008 * (x + 0.3 * torch.randn(x.shape, generator=generator)), y


@pytest.fixture(scope="session")
def training_frames():
    return tones(512, seed=0)


@pytest.fixture(scope="session")
def frames():
    return tones(160, seed=1)


@pytest.fixture(scope="session")
def net(training_frames):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = ToneNet()
    x, y = training_frames
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(80):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
    optimiser.zero_grad()
    return model.eval()


@pytest.fixture(scope="session")
def linear():
    """Makes (model, x, the model's own labels) for a random linear classifier."""

    def make(n_classes, shape=(2, 16), n=64):
        generator = torch.Generator().manual_seed(n_classes)
        x = torch.randn(n, *shape, generator=generator)
        model = nn.Sequential(nn.Flatten(), nn.Linear(x[0].numel(), n_classes, bias=False))
        lengths = torch.linspace(0.3, 1.5, n_classes)[:, None]
        model[1].weight.data = lengths * torch.randn(model[1].weight.shape, generator=generator)
        return model.requires_grad_(False), x, model(x).argmax(1)

    return make


@pytest.fixture(scope="session")
def accuracy():
    return lambda model, x, y: (model(x).argmax(1) == y).double().mean().item()


def _feature_match(model, *args, **settings):
    return attacks.feature_match(model, *args, features=model.features, steps=8, **settings)


def _universal(model, *args, **settings):
    waveform = attacks.fit_universal(model, *args, steps=15, **settings)
    return attacks.universal(model, *args, waveform=waveform, **settings)


ATTACKS = {
    "noise": attacks.noise,
    "fgsm": attacks.fgsm,
    "pgd": partial(attacks.pgd, steps=8, restarts=1),
    "carlini_wagner": partial(attacks.carlini_wagner, steps=8, searches=2),
    "feature_match": _feature_match,
    "score_based": partial(attacks.score_based, steps=4, queries=6),
    "universal": _universal,
    "structured": partial(attacks.structured, queries=20),
    "smoothed_transfer": partial(attacks.smoothed_transfer, steps=8),
}


@pytest.fixture(params=ATTACKS)
def attack(request):
    """Each attack in turn, at cheap settings."""
    return ATTACKS[request.param]
