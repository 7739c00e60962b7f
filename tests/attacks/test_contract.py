"""What every attack promises, whatever its method."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from rfgrn import attacks
from rfgrn.attacks import Budget, psr_db
from rfgrn.errors import InputError


def test_power_and_band_are_kept(attack, net, frames):
    x, y = frames
    budget = Budget.psr(x, -10, in_band=True)
    delta = (attack(net, x, y, budget) - x).numpy()
    power = np.abs(np.fft.fft(delta[:, 0] + 1j * delta[:, 1], norm="ortho")) ** 2
    assert 0 < (power.sum(1) / x.square().sum((1, 2)).numpy()).max() <= 0.1 * 1.0001
    assert power[~budget.band.numpy()].sum() < 1e-9 * power.sum()


@pytest.mark.parametrize("scale", [2.0**-50, 2.0**50])
def test_the_scale_of_the_frames_changes_nothing(attack, net, frames, scale):
    x, y = frames
    plain = attack(net, x, y, Budget.psr(x, -10))
    scaled = attack(net, x * scale, y, Budget.psr(x * scale, -10))
    assert psr_db(plain, scaled / scale).median() < -50


def test_the_seed_fixes_the_result_and_global_state_is_untouched(attack, net, frames):
    x, y = frames
    budget, state = Budget.psr(x, -10), torch.get_rng_state()
    with torch.no_grad():
        first = attack(net, x, y, budget, seed=3)
    assert torch.equal(first, attack(net, x, y.numpy(), budget, seed=3))
    assert torch.equal(state, torch.get_rng_state())


def test_the_model_and_inputs_are_left_as_found(attack, net, frames):
    x, y = frames[0].clone().requires_grad_(), frames[1]
    model = copy.deepcopy(net).train()
    model.head.eval()
    perturbed = attack(model, x, y, Budget.psr(x, -10))
    assert model.training and model.body[1].training and not model.head.training
    assert all(weight.grad is None and weight.requires_grad for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), net.state_dict(), rtol=0, atol=0)
    assert torch.equal(x, frames[0]) and x.grad is None and not perturbed.requires_grad


def test_a_zero_budget_changes_nothing(attack, net, frames):
    x, y = frames
    assert torch.equal(attack(net, x, y, Budget.eps(x, 0, norm="l2")), x)


@pytest.mark.parametrize(
    ("method", "norm"),
    [(method, norm) for method in ("noise", "fgsm", "pgd", "score_based") for norm in ("l2", "linf")]
    + [("carlini_wagner", "l2")],
)
def test_images_stay_within_eps_and_pixel_bounds(linear, method, norm):
    model, x, _ = linear(3, shape=(3, 4, 4), n=16)
    x = x.clamp(0, 1)
    perturbed = getattr(attacks, method)(model, x, model(x).argmax(1), Budget.eps(x, 0.1, norm=norm))
    size = np.linalg.norm((perturbed - x).flatten(1), ord={"l2": 2, "linf": np.inf}[norm], axis=1)
    assert perturbed.min() >= 0 and perturbed.max() <= 1
    assert 0.05 < size.max() <= 0.10001


def test_a_step_past_the_budget_is_caught(monkeypatch, net, frames):
    x, y = frames
    monkeypatch.setattr(Budget, "project", lambda self, x, delta: delta)
    with pytest.raises(RuntimeError, match="broke its budget"):
        attacks.pgd(net, x, y, Budget.psr(x, -10))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net, x, y, b: attacks.pgd(net, x, y[:5], b), "y has"),
        (lambda net, x, y, b: attacks.pgd(net, x, y + 1, b), "from 0 to 3"),
        (lambda net, x, y, b: attacks.pgd(net, x, ["BPSK"] * len(x), b), "numbers"),
        (lambda net, x, y, b: attacks.pgd(net, x, y, b, target=-1), "target runs"),
        (lambda net, x, y, b: attacks.pgd(net, x, y, b, steps=0), "steps is 0"),
        (lambda net, x, y, b: attacks.pgd(net, x, y, b, confidence=-1), "confidence"),
        (lambda net, x, y, b: attacks.pgd(net, x, y, b[:5]), "for 5 examples"),
        (lambda net, x, y, b: attacks.pgd(net, x, y, Budget.eps(x, 1, bounds=(0, 1))), "outside the bounds"),
        (lambda net, x, y, b: attacks.pgd(net, 0 * x, y, b), "returns NaN"),
        (lambda net, x, y, b: attacks.pgd(nn.Identity(), x, y, b), "two or more classes"),
        (lambda net, x, y, b: torch.inference_mode()(attacks.pgd)(net, x, y, b), "no gradient"),
        (lambda net, x, y, b: attacks.carlini_wagner(net, x, y, Budget.eps(x, 1)), "norm='l2'"),
        (lambda net, x, y, b: attacks.universal(net, x, y, b, waveform=x[0, :, :5]), "waveform has shape"),
        (lambda net, x, y, b: attacks.universal(net, x, y, b, waveform=0 * x[0]), "all zeros"),
        (
            lambda net, x, y, b: attacks.feature_match(net, x, y, b, features=net.features, guides=x[:1]),
            "no guide",
        ),
    ],
)
def test_bad_arguments_are_refused_with_a_cause(net, frames, call, cause):
    with pytest.raises(InputError, match=cause):
        call(net, *frames, Budget.psr(frames[0], -10))
