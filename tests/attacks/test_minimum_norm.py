import pytest
import torch

from rfgrn import attacks


def test_carlini_wagners_constant_is_the_originals():
    """At distance d from a boundary of slope s, |delta|² + c * margin is least at delta = min(c s / 2, d)."""
    model, x = torch.nn.Linear(4, 2, bias=False), torch.tensor([[3.0, 0, 0, 0]])
    model.weight.data = torch.tensor([[2.0, 0, 0, 0], [0, 0, 0, 0]])
    visited = []
    model.register_forward_pre_hook(lambda _, inputs: visited.append(inputs[0][0, 0].item()))
    for constant, delta in ((1, 1), (10, 3)):
        budget = attacks.Budget.eps(x, 10, norm="l2")
        attacks.carlini_wagner(model, x, [0], budget, steps=60, searches=1, constant=constant)
        assert 3 - visited[-1] == pytest.approx(delta, abs=0.05)
