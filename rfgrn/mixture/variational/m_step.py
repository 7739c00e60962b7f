"""Fitting components to their members."""

import numpy as np

from rfgrn.mixture.variational.points import Points
from rfgrn.mixture.variational.scatter import Scatter, decompose, decompose_rows, pool
from rfgrn.mixture.variational.state import Component, Draft, Model

_SPARE_AXES = 6
_EXACT_DIMS = 40  # up to here the whole scatter matrix is as cheap as a sketch
_EXACT_WIDTHS = 3  # likewise, as a multiple of the sketch's width


def _span(draft: Draft, n_dims: int) -> int:
    """The most dimensions that the draft's points can fill."""
    return n_dims if draft.past else min(n_dims, len(draft.members.rows))


def _probe(draft: Draft, n_dims: int, model: Model) -> np.ndarray | None:
    """The guide's axes and spare ones for the rank to grow into; None for all directions."""
    guide = draft.guide
    axes, rank = (np.empty((n_dims, 0)), 1) if guide is None else (guide.scatter.axes, guide.rank)
    is_full = rank + 1 >= axes.shape[1]
    width = min(model.max_rank, _SPARE_AXES + (2 * rank if is_full else rank + rank // 4))
    if _span(draft, n_dims) <= max(_EXACT_DIMS, _EXACT_WIDTHS * width):
        return None
    if width <= axes.shape[1]:
        return axes[:, :width]
    fresh = model.rng.standard_normal((n_dims, width - axes.shape[1])) / np.sqrt(n_dims)
    return np.hstack([axes, fresh - axes @ (axes.T @ fresh)])


def summarise(points: Points, drafts: list[Draft], model: Model) -> list[Scatter]:
    """The scatter of each component's members and past."""

    def sketch(draft: Draft, probe: np.ndarray | None) -> Scatter:
        if probe is None and _span(draft, points.n_dims) < points.n_dims:
            return decompose_rows(*points.deviations(draft.members), model.max_rank)
        parts = points.moments(draft.members, probe) + [past.moments(probe) for past in draft.past]
        return decompose(pool(parts, probe), model.max_rank)

    probes = [_probe(draft, points.n_dims, model) for draft in drafts]
    return list(points.map(sketch, drafts, probes))


def fit_components(points: Points, drafts: list[Draft], model: Model) -> list[Component]:
    """Each draft with its posterior, in double precision if the result shows that it needs it."""
    if not drafts:
        return []
    posteriors = model.estimate(summarise(points, drafts, model))
    if points.suit(max(p.dynamic_range for p in posteriors)):
        return fit_components(points, drafts, model)
    return [Component.of(draft, posterior) for draft, posterior in zip(drafts, posteriors, strict=True)]
