"""One waveform for all frames, sent without knowing the receiver's timing or carrier phase."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import Budget, check_inputs
from rfgrn.attacks.loop import Reading, climb, differentiate
from rfgrn.attacks.norms import L2
from rfgrn.attacks.rules import AdaptiveStep
from rfgrn.attacks.spectrum import require_iq, to_complex, to_iq
from rfgrn.attacks.task import Task, attacking, check_count, require_l2
from rfgrn.errors import InputError

_FRAMES_PER_STEP = 128
_SOFTNESS = 0.5
_SIZE = 0.3
_MOM = 0.8

def fit_universal(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    *,
    steps: int = 200,
    target: ArrayLike | None = None,
    seed: int = 0,
) -> Tensor:
    check_count(1, steps=steps)
    require_l2(budget, "a universal perturbation")
    with attacking(model, x, y, budget, target, seed) as task:
        require_iq(x, "a universal perturbation")
        clean = task.goal.log_odds(task.clean_scores, task.rows)
        softness = _SOFTNESS * clean.abs().median()

        def objective(waveform: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
            rows = torch.randint(len(x), (_FRAMES_PER_STEP,), generator=task.generator, device=x.device)
            received = budget.apply(task.x[rows], _transmit(waveform[0], budget[rows], task.generator))
            fooled = torch.sigmoid(task.goal.log_odds(model(received), rows) / softness).mean()[None]
            return fooled, fooled

        origin = torch.zeros_like(task.x[:1])
        unit = Budget.eps(origin, 1.0, norm="l2")
        rule = AdaptiveStep(origin, steps)
        rule.CUT = 1; rule.MOMENTUM = _MOM
        waveform = climb(lambda *a: differentiate(objective, *a), lambda *a: _SIZE*rule(*a), origin, unit, unit.draw(origin, task.generator), steps)
        return L2.steepest(waveform)[0]


def universal(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    *,
    waveform: Tensor,
    target: ArrayLike | None = None,
    seed: int = 0,
) -> Tensor:
    """Add `waveform` to each frame at the budget's power, a random cyclic shift and a random phase.

    `waveform`, of shape (2, length), comes from `fit_universal` on other frames. The result depends on
    neither the model nor the labels. Other arguments are as in `pgd`.
    """
    require_l2(budget, "a universal perturbation")
    with attacking(model, x, y, budget, target, seed) as task:
        require_iq(x, "a universal perturbation")
        check_inputs(waveform, "waveform")
        if waveform.shape != x.shape[1:]:
            raise InputError(f"waveform has shape {tuple(waveform.shape)}; fit it on frames shaped like x")
        return task.result(_transmit(waveform.detach().to(x), budget, task.generator))


def _transmit(waveform: Tensor, budget: Budget, generator: torch.Generator) -> Tensor:
    """What each frame receives of a waveform that is sent over and over."""
    n, length, device = len(budget), waveform.shape[-1], waveform.device
    shift = torch.randint(length, (n, 1), generator=generator, device=device)
    phase = 2 * math.pi * torch.rand(n, 1, generator=generator, device=device, dtype=waveform.dtype)
    shifted = to_complex(waveform[None])[0][(torch.arange(length, device=device) + shift) % length]
    return budget.full_step(to_iq(shifted * torch.exp(1j * phase)))
