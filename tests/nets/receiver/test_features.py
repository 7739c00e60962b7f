from pathlib import Path

import numpy as np
import pytest
import torch

from rfgrn.data.randomised import randomised_dataset
from rfgrn.data.transforms import unit_power
from rfgrn.nets.receiver.extended import ExtendedFeatures
from rfgrn.nets.receiver.features import ExpertFeatures, binned

BEFORE_RECOVERY = slice(1128)  # the columns that need neither the symbol timing nor the carrier
IN_PHASE_HISTOGRAM = slice(1200, 1224)


@pytest.fixture(scope="module")
def frames():
    return unit_power(torch.tensor(randomised_dataset(1).x[:]))


def turned(frames, radians):
    iq = torch.complex(*frames.unbind(1)) * torch.tensor(1j * radians).exp()
    return torch.stack([iq.real, iq.imag], dim=1)


def assert_same_features(first, second):
    """Rounding can tip the recovery between two equal peaks, so a few frames may differ after it."""
    same = (first - second).abs() < 0.01
    assert same[:, BEFORE_RECOVERY].all()
    assert same.all(1).float().mean() > 2 / 3


def test_features_ignore_the_carrier_phase(frames):
    """Carrier recovery is ambiguous by a quarter turn, so one histogram may be of Q in place of I."""
    features = ExpertFeatures()
    found, expected = features(turned(frames, 1.1)), features(frames)
    other = features(turned(frames, torch.pi / 2))[:, IN_PHASE_HISTOGRAM]
    is_swapped = ((found - expected)[:, IN_PHASE_HISTOGRAM].abs() >= 0.01).any(1)
    expected[is_swapped, IN_PHASE_HISTOGRAM] = other[is_swapped]
    assert_same_features(found, expected)


def test_features_ignore_padding(frames):
    short = unit_power(frames[:, :, :700])
    padded = unit_power(torch.nn.functional.pad(short, (0, 3396)))
    assert_same_features(ExpertFeatures()(short), ExpertFeatures()(padded))


def test_features_and_their_gradients_are_finite_on_degenerate_frames(frames):
    x = frames[:6].clone()
    x[0], x[1], x[2, :, 1:], x[3, :, 5:], x[4, 1] = 0, 1, 0, 0, 0
    features = ExtendedFeatures()(unit_power(x.requires_grad_()))
    features.sum().backward()
    assert features.isfinite().all()
    assert x.grad.isfinite().all()


def test_a_histogram_keeps_the_weight_and_the_mean():
    values, weights = torch.rand(2, 3, 500, generator=torch.Generator().manual_seed(0))
    sums = binned(values, weights, 0, 1)
    assert sums.sum(1) == pytest.approx(weights.sum(1), rel=1e-4)
    assert sums @ torch.linspace(0, 1, sums.shape[1]) == pytest.approx((values * weights).sum(1), rel=1e-4)


@pytest.mark.parametrize(("features", "name"), [(ExpertFeatures, "readings"), (ExtendedFeatures, "extended")])
def test_features_stay_as_saved_models_learned_them(features, name):
    with np.load(Path(__file__).with_name("readings.npz")) as saved:
        frames, expected = (torch.tensor(saved[key]).float() for key in ("frames", name))
    # They are stored in half precision.
    torch.testing.assert_close(features()(unit_power(frames)), expected, rtol=0, atol=5e-3)
