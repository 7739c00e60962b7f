"""Carlini and Wagner's (2017) search for the smallest perturbation that fools the model."""

import math
from dataclasses import replace

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import L2, Budget, per_example
from rfgrn.attacks.loop import AdaptiveStep, Best, ProbeResult, climb
from rfgrn.attacks.queries import unblinded
from rfgrn.attacks.task import Task, attacking, require_l2
from rfgrn.errors import InputError, check_count

_FIRST_WEIGHT = 2.0  # a linear model needs a weight just over one
_WIDENING = 4.0  # how far the weight moves until a success and a failure bracket it
_FIRST_STEP = 1.0  # in units of the expected distance


def carlini_wagner(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    *,
    steps: int = 25,
    searches: int = 4,
    constant: float | None = None,
    confidence: float = 0.0,
    target: ArrayLike | None = None,
    seed: int = 0,
) -> Tensor:
    """Minimise ``|delta|² / 2 + c * (the margin still missing)`` within an L2 budget.

    The weight c is bisected for each example over `searches` runs of `steps` gradients. Weights and
    steps are measured against each example's linearised distance to the boundary, so that nothing
    depends on the scale of the inputs or the scores. `constant` instead sets the first weight as the
    original does, in ``|delta|² + constant * (the margin still missing)``. Other arguments are as in `pgd`.

    Returns
    -------
    Tensor shaped like `x`
        The smallest perturbation that met the goal or, where none did, the one that came closest.

    Examples
    --------
    >>> model = nn.Flatten()  # I is the score of class 0, and Q that of class 1
    >>> x, y = torch.tensor([[[1.0], [0.8]]]), [0]
    >>> attacked = carlini_wagner(model, x, y, Budget.psr(x, -10))
    >>> round((attacked - x).norm().item(), 2)  # the boundary is 0.2 / √2 away
    0.14
    """
    check_count(1, steps=steps, searches=searches)
    require_l2(budget, "carlini_wagner")
    if constant is not None and not 0 < constant < math.inf:
        raise InputError(f"constant is {constant}; give a positive number, such as 10")
    with attacking(model, x, y, budget, target, seed, confidence) as task:
        x = task.x
        clean = task.probe(task.margin)(x, task.rows)
        missing = -task.goal.excess(clean.loss)
        best = Best(x, torch.where(missing < 0, torch.inf, -missing), torch.isposinf)
        slope = L2.size(budget.in_band(clean.gradient.nan_to_num(0.0, 0.0, 0.0)))
        distance = torch.fmin(missing / slope, budget.radius)
        low, high = torch.zeros_like(slope), torch.full_like(slope, torch.inf)
        weight = torch.full_like(slope, _FIRST_WEIGHT)
        if constant is not None:
            weight = constant * slope / (2 * distance)
        start = torch.zeros_like(x)
        for _ in range(searches):
            fooled = _minimise(task, best, start, weight / slope, distance, steps)
            low, high = torch.where(fooled, low, weight), torch.where(fooled, weight, high)
            weight = torch.where(high.isinf(), low * _WIDENING, (low + high) / 2)
            # Refine what has worked. What has not may sit at a local optimum, so it starts afresh.
            solved = best.merit > 0
            distance = torch.where(solved, L2.size(best.delta), budget.radius)
            start = torch.where(per_example(solved, x) > 0, best.delta, budget.draw(x, task.generator))
        return task.result(unblinded(task, best.delta))


def _minimise(task: Task, best: Best, start: Tensor, weight: Tensor, distance: Tensor, steps: int) -> Tensor:
    """One run at fixed weights. Returns the mask of examples that it fooled."""
    fooled = torch.zeros_like(weight, dtype=torch.bool)
    margin_probe, adaptive = task.probe(task.margin), AdaptiveStep(task.x, steps)

    def probe(inputs: Tensor, rows: Tensor) -> ProbeResult:
        margin, _, gradient = margin_probe(inputs, rows)
        excess = task.goal.excess(margin)
        fooled[rows] |= excess > 0
        relative = (inputs - task.x[rows]) / per_example(distance[rows], inputs)
        size = L2.size(relative)
        loss = weight[rows] * excess.clamp(max=0) / distance[rows] - size**2 / 2
        gradient = per_example(weight[rows] * (excess <= 0), gradient) * gradient - relative
        # Any success outranks any failure, and a smaller success a larger one.
        merit = torch.where(excess > 0, 1 / (size * distance[rows]), excess)
        return ProbeResult(loss, merit, gradient)

    def rule(step: int, probed: ProbeResult, rows: Tensor, budget: Budget) -> Tensor:
        return adaptive(step, probed, rows, replace(budget, radius=_FIRST_STEP * distance[rows]))

    climb(probe, rule, task.x, task.budget, start, steps + 1, best)
    return fooled
