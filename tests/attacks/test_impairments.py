import pytest
import torch
from torch import nn

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.errors import InputError

LENGTH = 1024


class ClockPicker(nn.Module):
    """Class 1 if the envelope has a line of a given depth, and no slope until it is half way there."""

    def forward(self, x):
        power = x.square().sum(1)
        lines = torch.fft.rfft(power / power.mean(1, keepdim=True), 4 * LENGTH).abs()[:, 64:] / LENGTH
        return torch.stack([torch.full((len(x),), 0.12), lines.amax(1).clamp(min=0.06)], dim=1).detach()


@pytest.fixture
def steady():
    phase = torch.rand(8, LENGTH, generator=torch.Generator().manual_seed(0)).cumsum(1)
    return torch.stack([phase.cos(), phase.sin()], dim=1)


@pytest.mark.parametrize(("psr_db", "fooled"), [(-20, 8), (-27, 0)])
def test_a_false_clock_is_planted_where_the_budget_allows_one(steady, psr_db, fooled):
    """A perturbation of relative norm r can make a line of at most √2 r: 0.14 at -20 dB, and 0.06 at -27."""
    model, budget = ClockPicker(), Budget.psr(steady, psr_db)
    assert model(attacks.structured(model, steady, 0, budget, queries=40)).argmax(1).sum() == fooled


def test_random_directions_miss_that_clock(steady):
    model, budget = ClockPicker(), Budget.psr(steady, -20)
    assert not model(attacks.score_based(model, steady, 0, budget, steps=4, queries=10)).argmax(1).any()


def test_padding_is_left_alone_and_the_queries_are_counted(steady):
    model, seen = ClockPicker(), []
    model.register_forward_hook(lambda _, inputs, scores: seen.append(inputs[0]))
    steady[:, :, 600:] = 0
    attacks.structured(model, steady, model(steady).argmax(1), Budget.psr(steady, -60), queries=30)
    queries = torch.cat(seen[3:])  # after the labels, the count of classes and the clean scores
    assert len(queries) == 30 * len(steady) and not queries[:, :, 600:].any()


def test_pgd_goes_on_from_another_attack(linear):
    model, x, y = linear(3)
    budget = Budget.psr(x, -10)
    start = attacks.pgd(model, x, y, budget)
    again = attacks.pgd(model, x, y, budget, steps=1, restarts=0, start=start)
    fooled = model(start).argmax(1) != y
    assert fooled.any() and torch.allclose(again[fooled], start[fooled], atol=1e-5)
    with pytest.raises(InputError, match="start has shape"):
        attacks.pgd(model, x, y, budget, start=start[:2])


def test_the_smooth_surrogate_of_a_linear_model_gives_its_optimum(linear):
    model, x, y = linear(2)
    budget, weights = Budget.psr(x, -10), model[1].weight
    towards = (weights[1 - y] - weights[y]).view_as(x)
    found = attacks.smoothed_transfer(model, x, y, budget, steps=10)
    torch.testing.assert_close(found - x, budget.full_step(towards), atol=1e-4, rtol=0)
