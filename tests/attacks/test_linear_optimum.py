"""On a linear model the best attack has a closed form."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from rfgrn.attacks import Budget, carlini_wagner, fgsm, perturb, pgd, psr_db, score_based

NORMS = pytest.mark.parametrize("norm", ["l2", "linf"])


def distance_to_boundary(model, x, y, norm):
    """The least of (score gap) / (dual norm of the weight gap) over the wrong classes."""
    weight, scores = model[1].weight, model(x)
    gap = scores.gather(1, y[:, None]) - scores
    dual = (weight[y][:, None] - weight).norm(p={"l2": 2, "linf": 1}[norm], dim=2)
    return (gap / dual).nan_to_num(math.inf).amin(1)


@NORMS
@pytest.mark.parametrize("sharpness", [1e-25, 1, 1e6])
def test_fgsm_is_the_optimum_however_saturated_the_softmax(linear, norm, sharpness):
    model, x, y = linear(2)
    slope = (model[1].weight[1 - y] - model[1].weight[y]).reshape(x.shape)
    unit = slope.sign() if norm == "linf" else slope / slope.norm(dim=(1, 2), keepdim=True)
    model[1].weight *= sharpness
    posteriors = nn.Sequential(model, nn.LogSoftmax(1))
    torch.testing.assert_close(fgsm(posteriors, x, y, Budget.eps(x, 0.1, norm=norm)), x + 0.1 * unit)


@NORMS
def test_fgsm_takes_its_full_step_without_a_gradient(linear, norm):
    model, x, y = linear(3)
    model[1].weight.zero_()
    np.testing.assert_allclose(psr_db(x, fgsm(model, x, y, Budget.psr(x, -20, norm=norm))), -20, atol=1e-3)


@NORMS
def test_pgd_fools_exactly_the_examples_within_reach(linear, accuracy, norm):
    model, x, y = linear(6)
    distance = distance_to_boundary(model, x, y, norm)
    enough, too_little = (Budget.eps(x, share * distance, norm=norm) for share in (1.01, 0.99))
    assert accuracy(model, pgd(model, x, y, enough), y) == 0
    assert accuracy(model, pgd(model, x, y, enough, restarts=0), y) > 0
    assert accuracy(model, pgd(model, x, y, too_little), y) == 1


def test_pgd_in_band_reaches_the_optimum_of_the_band(linear):
    model, x, y = linear(2)
    band = (torch.arange(16) < 5).expand(len(x), -1)
    slope = (model[1].weight[0] - model[1].weight[1]).reshape(2, 16).numpy()
    gain = np.linalg.norm(np.fft.fft(slope[0] + 1j * slope[1], norm="ortho")[:5])
    perturbed = pgd(model, x, y, Budget("l2", torch.ones(len(x)), band=band), confidence=math.inf)
    np.testing.assert_allclose(model(perturbed - x).diff().abs(), gain, rtol=1e-3)


def test_pgd_leaves_misclassified_examples_alone(linear):
    model, x, y = linear(2)
    assert torch.equal(pgd(model, x, 1 - y, Budget.psr(x, -10)), x)


@pytest.mark.parametrize("sharpness", [1, 1e4])
def test_carlini_wagner_finds_the_distance_to_the_boundary(linear, accuracy, sharpness):
    model, x, y = linear(2)
    model[1].weight *= sharpness
    perturbed = carlini_wagner(model, x, y, Budget.psr(x, 10))
    assert accuracy(model, perturbed, y) == 0
    distance = distance_to_boundary(model, x, y, "l2")
    torch.testing.assert_close((perturbed - x).norm(dim=(1, 2)), distance, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize(("norm", "share"), [("l2", 1.03), ("linf", 1.1)])
def test_score_based_comes_close_to_the_optimum(linear, accuracy, norm, share):
    model, x, y = linear(2)
    budget = Budget.eps(x, share * distance_to_boundary(model, x, y, norm) + 1e-3, norm=norm)
    assert accuracy(model, score_based(model, x, y, budget), y) == 0


@pytest.mark.parametrize("method", [pgd, carlini_wagner, score_based])
def test_targeted_attacks_reach_their_targets(linear, accuracy, method):
    model, x, y = linear(5)
    target = (y + 2) % 5
    assert accuracy(model, method(model, x, y, Budget.psr(x, 0), target=target), target) == 1


def test_perturb_follows_the_callers_loss_from_a_warm_start(linear):
    model, x, _ = linear(2)
    model.requires_grad_(True)
    slope = model[1].weight[0].detach().sign().reshape(2, 16)
    perturbed = perturb(
        lambda v: model(v)[:, 0].mean(),
        x,
        Budget.eps(x, 0.1),
        steps=2,
        step_size=0.75,
        start=-slope.expand_as(x),
    )
    torch.testing.assert_close(perturbed, x + 0.05 * slope)
    assert model[1].weight.grad is None
