from pathlib import Path

import numpy as np
import pytest
import torch

from rfgrn.data.transforms import unit_power
from rfgrn.data.wild import wild_dataset
from rfgrn.nets.receiver.features import ExpertFeatures, binned


@pytest.fixture(scope="module")
def frames():
    return unit_power(torch.tensor(wild_dataset(1).x[:]))


def test_readings_ignore_the_carrier_phase(frames):
    iq = torch.complex(*frames.unbind(1)) * torch.tensor(1.1j).exp()
    change = (ExpertFeatures()(torch.stack([iq.real, iq.imag], dim=1)) - ExpertFeatures()(frames)).abs()
    assert (change < 0.01).float().mean() > 0.99  # rounding may tip the choice between two equal peaks


def test_readings_ignore_padding(frames):
    short = unit_power(frames[:, :, :700])
    padded = unit_power(torch.nn.functional.pad(short, (0, 3396)))
    assert ((ExpertFeatures()(short) - ExpertFeatures()(padded)).abs() < 0.01).float().mean() > 0.99


def test_readings_and_their_gradients_are_finite_on_degenerate_frames(frames):
    x = frames[:6].clone()
    x[0], x[1], x[2, :, 1:], x[3, :, 5:], x[4, 1] = 0, 1, 0, 0, 0
    readings = ExpertFeatures()(unit_power(x.requires_grad_()))
    readings.sum().backward()
    assert readings.isfinite().all()
    assert x.grad.isfinite().all()


def test_a_histogram_keeps_the_weight_and_the_mean():
    values, weights = torch.rand(2, 3, 500, generator=torch.Generator().manual_seed(0))
    sums = binned(values, weights, 0, 1)
    assert sums.sum(1) == pytest.approx(weights.sum(1), rel=1e-4)
    assert sums @ torch.linspace(0, 1, sums.shape[1]) == pytest.approx((values * weights).sum(1), rel=1e-4)


def test_readings_stay_as_saved_models_learned_them():
    with np.load(Path(__file__).with_name("readings.npz")) as saved:
        frames, expected = (torch.tensor(saved[name]).float() for name in ("frames", "readings"))
    assert ((ExpertFeatures()(unit_power(frames)) - expected).abs() < 0.01).float().mean() > 0.995
