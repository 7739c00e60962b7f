"""The schedule of steps and moves."""

from typing import NamedTuple

import numpy as np

from rfgrn.mixture.start import partition
from rfgrn.mixture.variational.ascent import Draft, Model, State, fit_components, step
from rfgrn.mixture.variational.moves import give_birth, merge
from rfgrn.mixture.variational.points import Members, Points

_FIRST_SAMPLE = 3000
_SAMPLE_GROWTH = 4
_STEPS_PER_ROUND = 3


class Schedule(NamedTuple):
    max_iter: int
    tol: float  # nats a point and dimension
    device: str | None  # a torch device, or None for NumPy


class Ascent(NamedTuple):
    state: State
    bounds: list[float]  # after each iteration
    converged: bool


def start(x: np.ndarray, points: Points, model: Model) -> State:
    """k-means clusters, few enough for each to show its subspace."""
    n_clusters = min(model.max_components, 1 + int(np.sqrt(len(x)) / 8))
    labels = partition(x, n_clusters, model.rng)
    clusters = [np.flatnonzero(labels == t) for t in range(labels.max() + 1)]
    drafts = [Draft(Members(rows, np.ones(len(rows)))) for rows in clusters]
    return State.of(fit_components(points, drafts, model), model)


def climb(points: Points, state: State, model: Model, schedule: Schedule) -> Ascent:
    """Alternate steps and moves until neither gains `tol` nats a point and dimension."""
    enough = schedule.tol * len(points) * points.n_dims
    bounds = [state.bound]
    while len(bounds) < schedule.max_iter:
        stepped = step(points, state, model)
        state = max(state, stepped, key=lambda s: s.bound)
        slow = state.bound - bounds[-1] < enough
        if slow or len(bounds) % _STEPS_PER_ROUND == 0:
            before = state.bound
            merged = merge(points, state, model)
            state = give_birth(points, merged, model)
            if slow and state.bound - before < enough / 4:
                return Ascent(state, [*bounds, state.bound], True)
        bounds.append(state.bound)
    return Ascent(state, bounds, False)


def fit_variational(x: np.ndarray, model: Model, schedule: Schedule) -> Ascent:
    """Fit centred rows of unit mean variance, on ever larger samples and last on all of them."""
    sizes = [len(x)]
    while sizes[0] >= _SAMPLE_GROWTH * _FIRST_SAMPLE:
        sizes.insert(0, sizes[0] // _SAMPLE_GROWTH)
    ascent = None
    for size in sizes:
        sample = x if size == len(x) else x[model.rng.choice(len(x), size, replace=False)]
        points = Points.on(sample, schedule.device)
        state = start(sample, points, model) if ascent is None else step(points, ascent.state, model)
        ascent = climb(points, state, model, schedule)
    assert ascent is not None
    return ascent
