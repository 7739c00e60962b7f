"""A gradient-free attack: it only reads the model's scores, so masked gradients do not stop it."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import Budget, gaussian
from rfgrn.attacks.loop import Reading, climb
from rfgrn.attacks.model import batch_size, batches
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
        self.estimate = L2.steepest(self._random(task.rows))

    @torch.no_grad()
    def __call__(self, inputs: Tensor, rows: Tensor) -> Reading:
        # An example's queries share a batch, so the batches stay full when few examples are left.
        group = max(1, batch_size(inputs) // self.queries)
        readings = map(self._measure, inputs.split(group), rows.split(group), strict=True)
        reading = Reading(*map(torch.cat, zip(*readings, strict=True)))
        self.estimate[rows] = L2.steepest(reading.gradient)
        self.reach *= self.shrink
        return reading

    def _measure(self, inputs: Tensor, rows: Tensor) -> Reading:
        """Queries are on axis 0 and examples on axis 1. The first query does not move."""
        known = self.estimate[rows][None]
        trials = self._random(rows.repeat(self.queries - 2)).unflatten(0, (-1, len(rows)))
        across = (trials - _per_query((trials * known).flatten(2).sum(2), trials) * known).flatten(0, 1)
        directions = torch.cat([torch.zeros_like(known), known, L2.steepest(across).view_as(trials)])
        queries = self.task.budget.apply(inputs, per_example(self.reach[rows], inputs) * directions)
        queries, owners = queries.flatten(0, 1), rows.repeat(self.queries)
        margins = torch.cat([self.task.margin(queries[part], owners[part])[0] for part in batches(queries)])
        margins = margins.view(self.queries, -1)
        rises = (margins - margins[0]).nan_to_num(0.0, 0.0, 0.0)
        return Reading(margins[0], margins[0], (_per_query(rises, directions) * directions).sum(0))

    def _random(self, rows: Tensor) -> Tensor:
        white = gaussian(self.task.x[rows], self.task.generator)
        if self.response is None:
            return white
        return self.task.budget[rows].in_band(filtered(white, self.response[rows]))


def _per_query(values: Tensor, like: Tensor) -> Tensor:
    """Values of shape (queries, examples), shaped and typed to broadcast against `like`."""
    return values.to(like.dtype).reshape(*values.shape, *[1] * (like.ndim - 2))
