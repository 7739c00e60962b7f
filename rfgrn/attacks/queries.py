"""A gradient-free attack: it only reads the model's scores, so masked gradients do not stop it."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import Budget, gaussian
from rfgrn.attacks.loop import Reading, climb
from rfgrn.attacks.model import batches
from rfgrn.attacks.norms import L2, per_example
from rfgrn.attacks.rules import AdaptiveStep
from rfgrn.attacks.spectrum import filtered, is_iq, power_spectrum
from rfgrn.attacks.task import Task, attacking
from rfgrn.errors import check_count

# The length of a finite difference, in full steps. Long ones see over the flats of a quantised model,
# short ones are exact on a smooth one, so a run goes from the first to the last.
_FIRST_REACH, _LAST_REACH = 0.2, 0.01
_OUT_OF_BAND = 0.1  # the power of a trial direction outside the signal's band, beside a peak of one


def score_based(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    *,
    steps: int = 40,
    queries: int = 25,
    confidence: float = 0.0,
    target: ArrayLike | None = None,
    seed: int = 0,
) -> Tensor:
    """PGD on a gradient that is tracked by finite differences, with `queries` forward passes a step.

    The model need not be differentiable. Other arguments and the result are as in `pgd`.
    """
    check_count(1, steps=steps)
    check_count(3, queries=queries)
    with attacking(model, x, y, budget, target, seed, confidence) as task:
        x, best = task.x, task.best_margin()
        probe = _GradientTracker(task, steps, queries)
        climb(probe, AdaptiveStep(x, steps), x, budget, torch.zeros_like(x), steps + 1, best)
        return task.result(best.delta)


class _GradientTracker:
    """A probe that measures the slope along its last estimate, then along random directions across it.

    A fresh estimate from a few random directions is nearly all noise. This one keeps what earlier steps
    found and only spends queries on what they missed, so on a linear model it converges to the gradient.
    """

    def __init__(self, task: Task, steps: int, queries: int) -> None:
        self.task, self.queries = task, queries
        self.reach = _FIRST_REACH * L2.size(task.budget.draw(task.x, task.generator))
        self.shrink = (_LAST_REACH / _FIRST_REACH) ** (1 / steps)
        # A network's gradient lies mostly in the band of the signal that it reads.
        self.response = (power_spectrum(task.x) + _OUT_OF_BAND).sqrt() if is_iq(task.x) else None
        self.estimate = L2.steepest(self._random(task.rows, task.budget))

    def __call__(self, inputs: Tensor, rows: Tensor) -> Reading:
        budget, reach = self.task.budget[rows], per_example(self.reach[rows], inputs)
        here, known = self._margin(inputs, rows), self.estimate[rows]

        def component(direction: Tensor) -> Tensor:
            rise = self._margin(budget.apply(inputs, reach * direction), rows) - here
            return per_example(rise.nan_to_num(0.0, 0.0, 0.0), inputs) * direction

        gradient = component(known)
        for _ in range(self.queries - 2):
            trial = self._random(rows, budget)
            along = per_example((trial * known).flatten(1).sum(1), inputs)
            gradient += component(L2.steepest(trial - along * known))
        self.estimate[rows] = L2.steepest(gradient)
        self.reach *= self.shrink
        return Reading(here, here, gradient)

    def _random(self, rows: Tensor, budget: Budget) -> Tensor:
        white = gaussian(self.task.x[rows], self.task.generator)
        return white if self.response is None else budget.in_band(filtered(white, self.response[rows]))

    @torch.no_grad()
    def _margin(self, inputs: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([self.task.margin(inputs[part], rows[part])[0] for part in batches(inputs)])
