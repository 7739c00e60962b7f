"""A gradient or a score that is not finite, or a gradient of zero, must not pass for robustness."""

import pytest
import torch
from torch import nn

from rfgrn import InputError, attacks
from rfgrn.attacks import Budget


class Spoiled(nn.Module):
    """The scores of `model`, with the gradient times `factor` for one example in `every`."""

    def __init__(self, model, factor, every=1):
        super().__init__()
        self.model, self.factor, self.every = model, factor, every

    def forward(self, x):
        if x.requires_grad:
            spoiled = torch.arange(len(x))[:, None, None] % self.every == 0
            x.register_hook(lambda gradient: torch.where(spoiled, self.factor * gradient, gradient))
        return self.model(x)


@pytest.mark.parametrize("factor", [torch.nan, torch.inf, 0.0])
@pytest.mark.parametrize("attack", [attacks.fgsm, attacks.pgd, attacks.carlini_wagner])
def test_an_attack_falls_back_on_the_scores(attack, factor, linear, accuracy):
    model, x, y = linear(2, n=32)
    budget = Budget.psr(x, -14)
    best = accuracy(model, attack(model, x, y, budget), y)
    with pytest.warns(UserWarning, match="not finite"):
        perturbed = attack(Spoiled(model, factor), x, y, budget)
    assert accuracy(model, perturbed, y) <= best + 1 / 32 < 0.5


def test_a_universal_waveform_needs_some_gradient_and_survives_the_loss_of_a_few(linear):
    model, x, y = linear(2)
    budget = Budget.psr(x, -5)
    with pytest.raises(InputError, match="not finite"):
        attacks.fit_universal(Spoiled(model, torch.nan), x, y, budget, steps=3)
    nan, zero = (attacks.fit_universal(Spoiled(model, f, 9), x, y, budget, steps=3) for f in (torch.nan, 0.0))
    torch.testing.assert_close(nan, zero)


@pytest.mark.filterwarnings("ignore:the model's gradient")
def test_an_input_that_gives_nan_counts_as_fooling(linear):
    model, x, y = linear(2)

    class Brittle(nn.Module):
        def forward(self, inputs):
            moved = (inputs[:, 0, :1] != x[:, 0, 0]).all(1, keepdim=True)
            return model(inputs) * torch.where(moved, torch.nan, 1)

    assert Brittle()(attacks.pgd(Brittle(), x, y, Budget.psr(x, -60))).isnan().all()
