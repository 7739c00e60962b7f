"""Coordinate ascent: the schedule of steps and moves."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np

from rfgrn.mixture.start import partition
from rfgrn.mixture.variational.moves import merge, rearrange
from rfgrn.mixture.variational.points import Members, Points
from rfgrn.mixture.variational.state import Draft, Model, State
from rfgrn.mixture.variational.steps import contest, fit_components, prune, share_out, shortlist
from rfgrn.threads import Map

_FIRST_SAMPLE = 4000
_SAMPLE_GROWTH = 4
_CLUSTER_POINTS = 128  # for each starting cluster: enough to show its subspace
_OVERLAP = 0.15  # entropy of q(t), in nats a point, from which components count as overlapping
_STEPS_PER_ROUND = 5
_BOUND_TOL = 10  # of the tolerance: the refinement redoes the fine detail
_MOVE_TOL = 0.1  # of the tolerance: a birth that gains little often clears the way for another


Moves = Callable[[Points, State, Model], State]


class Schedule(NamedTuple):
    max_iter: int
    tol: float  # nats a point and dimension
    device: str | None  # a torch device, or None for NumPy
    map: Map


class Ascent(NamedTuple):
    state: State
    trace: list[float]  # the objective after each iteration
    converged: bool


class Fit(NamedTuple):
    bounds: list[float]  # on the log marginal likelihood, after each iteration
    refinement: Ascent  # of the expected held-out log-likelihood


def start(points: Points, labels: np.ndarray, model: Model) -> State:
    """A component for each label."""
    clusters = [np.flatnonzero(labels == t) for t in range(labels.max() + 1)]
    drafts = [Draft(Members(rows, np.ones(len(rows)))) for rows in clusters]
    return State.of(fit_components(points, drafts, model), model)


def step(points: Points, state: State, model: Model) -> State:
    """Share the points out, drop the components that are not worth keeping, and refit the rest.

    With many factors, each point is scored against its best few components only, until the next move.
    """
    components = state.components
    points.suit(max(c.posterior.dynamic_range for c in components))
    scores = contest(points, state)
    shares = share_out(scores)
    kept = prune(scores, components, shares)
    if len(kept) < len(components):
        scores = scores[kept]
        shares = share_out(scores)
    drafts = [components[t].given(members) for t, members in zip(kept, shares, strict=True)]
    refitted = fit_components(points, drafts, model)
    if state.shortlists is None:
        shortlists = shortlist(scores, refitted)
    else:
        shortlists = [state.shortlists[t] for t in kept]
    return State.of(refitted, model)._replace(shortlists=shortlists)


def climb(
    points: Points, state: State, model: Model, schedule: Schedule, moves: Moves | None = rearrange
) -> Ascent:
    """Alternate steps and moves until steps gain little and the last moves led to little."""
    enough = schedule.tol * len(points) * points.n_dims
    trace = [state.objective]
    before_moves, converged = -np.inf, False
    while not converged and len(trace) < schedule.max_iter:
        # Rounding and the truncated E-step can outweigh the gain of a step at the optimum.
        state = max(state, step(points, state, model), key=lambda s: s.objective)
        slow = state.objective - trace[-1] < enough
        converged = slow and (moves is None or state.objective - before_moves < enough * _MOVE_TOL)
        if moves is not None and not converged and (slow or len(trace) % _STEPS_PER_ROUND == 0):
            before_moves = state.objective
            state = moves(points, state, model)
            converged = slow and state.objective <= before_moves
        trace.append(state.objective)
    return Ascent(state, trace, converged)


def _search(x: np.ndarray, points: Points, model: Model, schedule: Schedule) -> Ascent:
    """Merge many k-means clusters and, if they end up overlapping, climb from a single one too.

    Too many clusters are cheaper to mend than too few, and births can wait for the refinement, which takes
    more of them. But overlapping pieces of one Gaussian prop one another up, so that no merge of two pays.
    """
    n_clusters = min(model.max_components, ceil(len(x) / _CLUSTER_POINTS))
    clusters = start(points, partition(x, n_clusters, model.rng), model)
    from_many = climb(points, clusters, model, schedule, merge)
    if from_many.state.entropy < _OVERLAP * len(x):
        return from_many
    from_one = climb(points, start(points, np.zeros(len(x), int), model), model, schedule)
    predictor = model.predictor(x)
    return max(from_many, from_one, key=lambda ascent: ascent.state.revalued(predictor).objective)


def fit_variational(x: np.ndarray, model: Model, schedule: Schedule) -> Fit:
    """Fit centred rows of unit mean variance: first for the bound, then for prediction.

    The bound is quick to drop what the data do not demand, which clears up a poor start, but it also
    refuses components and factors that would predict better. Many rows start from the fit to a sample.
    """
    points = Points.on(x, schedule.device, schedule.map)
    coarse = schedule._replace(tol=_BOUND_TOL * schedule.tol)
    if len(x) < _SAMPLE_GROWTH * _FIRST_SAMPLE:
        first = _search(x, points, model, coarse)
    else:
        sample = x[model.rng.choice(len(x), len(x) // _SAMPLE_GROWTH, replace=False)]
        rough = fit_variational(sample, model, schedule).refinement.state._replace(shortlists=None)
        first = climb(points, step(points, rough, model), model, coarse, moves=None)

    predictor = model.predictor(x)
    rest = schedule._replace(max_iter=schedule.max_iter - len(first.trace) + 1)
    return Fit(first.trace, climb(points, first.state.revalued(predictor), predictor, rest))
