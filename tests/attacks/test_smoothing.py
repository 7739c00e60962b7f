import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from rfgrn.attacks import ABSTAIN, certify
from rfgrn.errors import InputError


def true_radius_db(model, x):
    """Smoothing leaves a plane through the origin in place, so the radius is the distance to it."""
    normal = model[1].weight[0] - model[1].weight[1]
    return 20 * np.log10(((x.flatten(1) @ normal).abs() / normal.norm() / x.norm(dim=(1, 2))).numpy())


def test_the_radius_is_just_under_a_linear_classifiers_true_one(linear):
    model, x, y = linear(2)
    certificate, truth_db = certify(model, x, noise_db=3, n_samples=10_000), true_radius_db(model, x)
    clear = truth_db > -18
    assert (certificate.radius_psr_db <= truth_db).all()
    assert clear.sum() > 20 and (certificate.radius_psr_db[clear] > truth_db[clear] - 1.5).all()
    assert certificate.holds(y, -20)[clear].all() and not certificate.holds(1 - y, -math.inf).any()


def test_the_radius_allows_for_the_attackers_change_of_power():
    # The frame (1, 0) is 0.9 from the plane. A chord of 0.9 is a turn of 53 degrees, which an attacker
    # who also lowers the frame's power reaches with a perturbation of only 0.80.
    class Plane(nn.Module):
        def forward(self, x):
            return torch.stack([x[:, 0, 0], torch.full((len(x),), 0.1)], dim=1)

    certificate = certify(Plane(), torch.tensor([[[7.0], [0.0]]]), noise_db=-3, n_samples=100_000)
    assert 0.78 < 10 ** (certificate.radius_psr_db[0] / 20) <= math.sin(2 * math.asin(0.45))


def test_certificates_fail_no_more_often_than_alpha(linear):
    model, x, _ = linear(2)
    x = x[true_radius_db(model, x).argsort()[32]].expand(2000, -1, -1)
    certificate = certify(model, x, noise_db=0, n_samples=100, alpha=0.1)
    assert 0.03 < (certificate.radius_psr_db > true_radius_db(model, x)).mean() < 0.12


@pytest.mark.parametrize("noise_db", [-10, 30])
def test_a_unanimous_vote_gives_the_largest_radius_that_its_size_allows(frames, noise_db):
    class Constant(nn.Module):
        def forward(self, x):
            return torch.tensor([0.0, 1.0]).expand(len(x), -1)

    chord = stats.norm.ppf(0.001 ** (1 / 200)) * 10 ** (noise_db / 20) / math.sqrt(64)
    expected = chord * math.sqrt(1 - chord**2 / 4) if chord < math.sqrt(2) else 1
    certificate = certify(Constant(), frames[0][:3], noise_db=noise_db, n_samples=200)
    np.testing.assert_allclose(certificate.radius_psr_db, 20 * math.log10(expected), atol=1e-9)


def test_a_frame_on_the_boundary_is_abstained_on(linear):
    model, x, _ = linear(2)
    normal = (model[1].weight[0] - model[1].weight[1]).reshape(2, 16)
    x = x - normal * (x * normal).sum((1, 2), keepdim=True) / normal.square().sum()
    certificate = certify(model, x, noise_db=0, alpha=1e-4)
    assert (certificate.labels == ABSTAIN).all() and np.isneginf(certificate.radius_psr_db).all()


def test_the_frames_power_changes_nothing(net, frames):
    weak, strong = (
        certify(net, frames[0][:20] * scale, noise_db=0, n_samples=100) for scale in (2.0**-70, 2.0**70)
    )
    np.testing.assert_array_equal(weak.radius_psr_db, strong.radius_psr_db)
    assert weak.holds(frames[1][:20], -30).mean() > 0.5


@pytest.mark.parametrize(
    ("scale", "settings", "cause"),
    [
        (0, {}, "all-zero"),
        (1, {"alpha": 1}, "alpha"),
        (1, {"n_samples": 0}, "n_samples"),
        (1, {"noise_db": math.inf}, "noise_db"),
    ],
)
def test_bad_arguments_are_refused_with_a_cause(net, frames, scale, settings, cause):
    with pytest.raises(InputError, match=cause):
        certify(net, frames[0] * scale, **{"noise_db": 0} | settings)
