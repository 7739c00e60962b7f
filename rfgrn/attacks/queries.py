"""A gradient-free attack: it only reads the model's scores, so masked gradients do not stop it."""

import warnings

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import L2, Budget, filtered, gaussian, is_iq, per_example, power_spectrum
from rfgrn.attacks.loop import AdaptiveStep, Best, ProbeResult, climb
from rfgrn.attacks.model import batch_size, batches, outputs
from rfgrn.attacks.task import Task, attacking
from rfgrn.data.batches import join_batches
from rfgrn.errors import check_count

# The length of a finite difference, in full steps. Long ones see over the flats of a quantised model,
# short ones are exact on a smooth one, so a run goes from the first to the last.
_FIRST_REACH, _LAST_REACH = 0.2, 0.01
_STEPS, _QUERIES = 40, 25
_OUT_OF_BAND = 0.1  # the power of a trial direction outside the signal's band, beside a peak of one


def score_based(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    *,
    steps: int = _STEPS,
    queries: int = _QUERIES,
    confidence: float = 0.0,
    target: ArrayLike | None = None,
    seed: int = 0,
) -> Tensor:
    """PGD on a gradient that is tracked by finite differences, with `queries` forward passes a step.

    The model need not be differentiable. Other arguments are as in `pgd`.

    Returns
    -------
    Tensor shaped like `x`
        The perturbed inputs.

    Examples
    --------
    >>> model = nn.Flatten()  # I is the score of class 0, and Q that of class 1
    >>> x, y = torch.tensor([[[1.0], [0.8]]]), [0]
    >>> model(score_based(model, x, y, Budget.eps(x, 0.2))).argmax(1)
    tensor([1])
    """
    check_count(1, steps=steps)
    check_count(3, queries=queries)
    with attacking(model, x, y, budget, target, seed, confidence) as task:
        return task.result(_search(task, task.best_margin(), steps, queries))


def unblinded(task: Task, delta: Tensor) -> Tensor:
    """`delta`, or what `score_based` finds for the examples that withstood it with a useless gradient."""
    if not _warned(task):
        return delta
    best = Best(task.x, _margins(task, delta).masked_fill(~task.blind, torch.inf), task.goal.is_met)
    best.delta = delta.clone()
    return _search(task, best, _STEPS, _QUERIES)


def unblinded_step(task: Task, delta: Tensor) -> Tensor:
    """The full step `delta` or, where the gradient was useless, any better one along an estimate of it."""
    if not _warned(task):
        return delta
    rows, tracker = task.rows[task.blind], _GradientTracker(task, _STEPS, _QUERIES)
    total = torch.zeros_like(delta)
    for _ in range(_STEPS):
        tracker(task.x[rows], rows)
        total[rows] += tracker.estimate[rows]
    step = task.budget.project(task.x, task.budget.full_step(total))
    better = total.flatten(1).any(1) & (_margins(task, step) > _margins(task, delta))
    return torch.where(per_example(better, delta) > 0, step, delta)


def _warned(task: Task) -> bool:
    if any_blind := bool(task.blind.any()):
        warnings.warn(
            "the model's gradient is not finite, or is zero, for some examples; they are attacked through "
            "its scores, which is slower and may be weaker",
            stacklevel=1,
        )
    return any_blind


@torch.no_grad()
def _margins(task: Task, delta: Tensor) -> Tensor:
    return task.goal.margin(outputs(task.scores, task.budget.apply(task.x, delta)), task.rows)


def _search(task: Task, best: Best, steps: int, queries: int) -> Tensor:
    probe, x = _GradientTracker(task, steps, queries), task.x
    climb(probe, AdaptiveStep(x, steps), x, task.budget, torch.zeros_like(x), steps + 1, best)
    return best.delta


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
    def __call__(self, inputs: Tensor, rows: Tensor) -> ProbeResult:
        # An example's queries share a batch, so the batches stay full when few examples are left.
        group = max(1, batch_size(inputs) // self.queries)
        parts = map(self._measure, inputs.split(group), rows.split(group), strict=True)
        probed = join_batches(parts, len(inputs))
        self.estimate[rows] = L2.steepest(probed.gradient)
        self.reach *= self.shrink
        return probed

    def _measure(self, inputs: Tensor, rows: Tensor) -> ProbeResult:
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
        return ProbeResult(margins[0], margins[0], (_per_query(rises, directions) * directions).sum(0))

    def _random(self, rows: Tensor) -> Tensor:
        white = gaussian(self.task.x[rows], self.task.generator)
        if self.response is None:
            return white
        return self.task.budget[rows].in_band(filtered(white, self.response[rows]))


def _per_query(values: Tensor, like: Tensor) -> Tensor:
    """Values of shape (queries, examples), shaped and typed to broadcast against `like`."""
    return values.to(like.dtype).reshape(*values.shape, *[1] * (like.ndim - 2))
