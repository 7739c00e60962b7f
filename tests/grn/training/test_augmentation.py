from dataclasses import replace

import numpy as np
import pytest
import torch

import rfgrn
from rfgrn.grn.training.augmentation import augment, has_mirrored_classes


def chirps(seed, count=100):
    rng, time, y = np.random.default_rng(seed), np.arange(64) - 31.5, np.arange(count) % 2
    turns = (2 * y[:, None] - 1) * time**2 / 400 + rng.random((count, 1))
    x = np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], 1)
    return rfgrn.Dataset((x + 0.3 * rng.normal(size=x.shape)).astype(np.float32), y, ("down", "up"))


def test_up_chirps_are_not_played_backwards_beside_down_chirps(tiny_recipe):
    model = rfgrn.GRN(replace(tiny_recipe.baseline(), min_steps=30, attack_weight=0)).fit(chirps(0))
    assert model.score(chirps(1).x, chirps(1).labels) > 0.95


def test_ordinary_modulations_have_no_direction():
    assert not has_mirrored_classes(rfgrn.generate_dataset(frames_per_cell=50, snr_db=[18]))


@pytest.mark.parametrize("name", ["rml2016_10a_220.npz", "2018_parts"])
def test_nor_have_those_of_radioml(shared_data, name):
    assert not has_mirrored_classes(rfgrn.load_dataset(shared_data / "radioml" / name))


def frames(n=8, length=128):
    return torch.randn(n, 2, length, generator=torch.Generator().manual_seed(0))


def test_augmenting_changes_frames_but_not_their_spectra():
    x = frames()
    changed = augment(x, torch.Generator().manual_seed(0))
    before, after = (np.abs(np.fft.fft(v[:, 0].numpy() + 1j * v[:, 1].numpy())) for v in (x, changed))
    np.testing.assert_allclose(after, before, atol=1e-4)
    assert not torch.allclose(changed, x, atol=0.1)
