"""Coordinate ascent on the bound: the schedule of steps and moves."""

from math import ceil
from typing import NamedTuple

import numpy as np

from rfgrn.mixture.start import partition
from rfgrn.mixture.threads import Map
from rfgrn.mixture.variational.e_step import contest, prune, share_out, shortlist
from rfgrn.mixture.variational.m_step import fit_components
from rfgrn.mixture.variational.moves import rearrange
from rfgrn.mixture.variational.points import Members, Points
from rfgrn.mixture.variational.state import Draft, Model, State

_FIRST_SAMPLE = 8000
_SAMPLE_GROWTH = 4
_CLUSTER_POINTS = 128  # for each starting cluster, or an eighth of the dimension if that is more
_STEPS_PER_ROUND = 5
_MOVE_TOL = 0.1  # of the tolerance: a birth that gains little often clears the way for another


class Schedule(NamedTuple):
    max_iter: int
    tol: float  # nats a point and dimension
    device: str | None  # a torch device, or None for NumPy
    map: Map


class Ascent(NamedTuple):
    state: State
    bounds: list[float]  # after each iteration
    converged: bool
    moves_paid: bool  # whether births and merges gained more than the tolerance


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


def climb(points: Points, state: State, model: Model, schedule: Schedule, *, moves: bool = True) -> Ascent:
    """Alternate steps and moves until steps gain little and the last moves led to little."""
    enough = schedule.tol * len(points) * points.n_dims
    bounds = [state.bound]
    before_moves, moves_gain, converged = -np.inf, 0.0, False
    while not converged and len(bounds) < schedule.max_iter:
        # Rounding and the truncated E-step can outweigh the gain of a step at the optimum.
        state = max(state, step(points, state, model), key=lambda s: s.bound)
        slow = state.bound - bounds[-1] < enough
        converged = slow and (not moves or state.bound - before_moves < enough * _MOVE_TOL)
        if moves and not converged and (slow or len(bounds) % _STEPS_PER_ROUND == 0):
            before_moves = state.bound
            state = rearrange(points, state, model)
            moves_gain += state.bound - before_moves
            converged = slow and all(c.settled_mass for c in state.components)
        bounds.append(state.bound)
    return Ascent(state, bounds, converged, moves_gain > enough)


def fit_variational(x: np.ndarray, model: Model, schedule: Schedule) -> Ascent:
    """Fit centred rows of unit mean variance, starting from the fit to a sample if there are many."""
    n, n_dims = x.shape
    points = Points.on(x, schedule.device, schedule.map)
    if n < _SAMPLE_GROWTH * _FIRST_SAMPLE:
        # Too many clusters are cheaper to mend than too few, while each has the points to show its subspace.
        n_clusters = min(model.max_components, ceil(n / max(n_dims / 8, _CLUSTER_POINTS)))
        return climb(points, start(points, partition(x, n_clusters, model.rng), model), model, schedule)

    rough = fit_variational(x[model.rng.choice(n, n // _SAMPLE_GROWTH, replace=False)], model, schedule)
    state = step(points, rough.state._replace(shortlists=None), model)
    # If moves added nothing to a fit that had itself been through them, more points will hardly help.
    moves = rough.moves_paid or n < _SAMPLE_GROWTH**2 * _FIRST_SAMPLE
    return climb(points, state, model, schedule, moves=moves)
