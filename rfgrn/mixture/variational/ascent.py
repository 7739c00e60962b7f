"""Coordinate ascent on the bound, with the components given."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.points import Members, Points
from rfgrn.mixture.variational.posterior import Posterior, infer
from rfgrn.mixture.variational.scatter import Scatter, decompose, pool
from rfgrn.mixture.variational.sticks import Sticks, break_sticks

_LOG_CUTOFF = 7.0  # a component this many nats behind a point's best gets none of it
_SPARE_AXES = 6
_EXACT_DIMS = 40  # up to here the whole scatter matrix is as cheap as a sketch
_SHORTLIST = 3
_SHORTLIST_RANKS = (12, 500)  # mean and sum from which skipped products repay gathering the rows
_UNLISTED = -1e30  # finite, so that a point whose whole shortlist is pruned can still be shared out


@dataclass(frozen=True)
class Model:
    """What is fixed during a fit."""

    prior: Prior
    max_components: int
    max_rank: int
    rng: np.random.Generator

    def sticks(self, masses: list[float]) -> Sticks:
        return break_sticks(np.array(masses), self.prior, self.max_components)


class Draft(NamedTuple):
    """A component's points, before its posterior is computed."""

    members: Members
    guide: Posterior | None = None  # an earlier fit, whose axes probe the points
    past: tuple[Scatter, ...] = ()  # the points of a stream that are no longer held
    settled_mass: float = 0.0  # the mass at which a birth from it last failed


class Component(NamedTuple):
    members: Members
    posterior: Posterior
    score: float  # its share of the bound, the sticks apart: the evidence plus the entropy of its q(t)
    past: tuple[Scatter, ...]
    settled_mass: float

    @classmethod
    def of(cls, draft: Draft, posterior: Posterior) -> "Component":
        entropy = -float(draft.members.weights @ np.log(draft.members.weights))
        return cls(draft.members, posterior, posterior.evidence + entropy, draft.past, draft.settled_mass)

    @property
    def mass(self) -> float:
        return self.posterior.scatter.mass

    def given(self, members: Members) -> Draft:
        """This component with other members."""
        return Draft(members, self.posterior, self.past, self.settled_mass)


class State(NamedTuple):
    """A complete q and its bound on the log marginal likelihood."""

    components: list[Component]
    sticks: Sticks
    bound: float
    shortlists: list[np.ndarray] | None = None  # for each component, the rows that it may compete for

    @classmethod
    def of(cls, components: list[Component], model: Model) -> "State":
        sticks = model.sticks([c.mass for c in components])
        return cls(components, sticks, sticks.evidence + sum(c.score for c in components))


def _probe(guide: Posterior | None, n_dims: int, model: Model) -> np.ndarray | None:
    """The guide's axes and spare ones for the rank to grow into; None for all directions."""
    axes, rank = (np.empty((n_dims, 0)), 1) if guide is None else (guide.scatter.axes, guide.rank)
    is_full = rank + 1 >= axes.shape[1]
    width = min(model.max_rank, _SPARE_AXES + (2 * rank if is_full else rank + rank // 4))
    if n_dims <= max(_EXACT_DIMS, 3 * width):
        return None
    if width <= axes.shape[1]:
        return axes[:, :width]
    fresh = model.rng.standard_normal((n_dims, width - axes.shape[1])) / np.sqrt(n_dims)
    return np.hstack([axes, fresh - axes @ (axes.T @ fresh)])


def summarise(points: Points, drafts: list[Draft], model: Model) -> list[Scatter]:
    """The scatter of each component's members and past."""

    def sketch(draft: Draft, probe: np.ndarray | None) -> Scatter:
        parts = points.moments(draft.members, probe) + [past.moments(probe) for past in draft.past]
        return decompose(pool(parts, probe), model.max_rank)

    probes = [_probe(draft.guide, points.n_dims, model) for draft in drafts]
    return list(points.map(sketch, drafts, probes))


def fit_components(points: Points, drafts: list[Draft], model: Model) -> list[Component]:
    """The M-step."""
    if not drafts:
        return []
    posteriors = infer(summarise(points, drafts, model), model.prior, model.max_rank)
    if points.suit(max(p.dynamic_range for p in posteriors)):
        return fit_components(points, drafts, model)
    return [Component.of(draft, posterior) for draft, posterior in zip(drafts, posteriors, strict=True)]


def log_joint(points: Points, components: list[Component], log_weights: np.ndarray) -> np.ndarray:
    """log q(t) up to each point's constant, (T, n)."""
    pairs = zip(components, log_weights, strict=True)
    return points.evaluate([c.posterior.log_likelihood(log_weight) for c, log_weight in pairs])


def share_out(scores: np.ndarray) -> list[Members]:
    """The E-step: a softmax over axis 0, kept sparse so that the M-step visits each point about once."""
    n_components, n = scores.shape
    best = scores.max(0)
    entries = np.flatnonzero(scores >= best - _LOG_CUTOFF)
    rows = entries % n
    weights = np.exp(scores.take(entries) - best.take(rows))
    weights = weights / np.bincount(rows, weights).take(rows)
    edges = np.searchsorted(entries, n * np.arange(n_components + 1))
    return [Members(rows[a:b], weights[a:b]) for a, b in pairwise(edges)]


def _prune(scores: np.ndarray, components: list[Component], shares: list[Members]) -> list[int]:
    """The components that stay. One goes if its parameters cost more than its points would lose."""
    kept = list(range(len(components)))
    for t in sorted(kept, key=lambda t: components[t].mass):
        rows, weights = shares[t]
        if len(kept) == 1 or components[t].past:
            continue
        saving = components[t].posterior.divergence + weights.sum()  # its weight goes to the others
        if -np.log1p(np.exp(-_LOG_CUTOFF) - weights).sum() > saving:
            continue  # a cheap lower bound on the loss settles most cases
        others = [s for s in kept if s != t]
        lead = scores[t, rows] - np.logaddexp.reduce(scores[:, rows][others])
        if np.logaddexp(0, lead).sum() < saving:
            kept = others
    return kept


def _shortlisted_log_joint(points: Points, state: State, shortlists: list[np.ndarray]) -> np.ndarray:
    def score(t: int) -> np.ndarray:
        subset = replace(points.subset(shortlists[t]), map=map)  # a task must not wait for others
        return log_joint(subset, state.components[t : t + 1], state.sticks.log_weights[t : t + 1])[0]

    scores = np.full((len(shortlists), len(points)), _UNLISTED)
    for t, values in enumerate(points.map(score, range(len(shortlists)))):
        scores[t, shortlists[t]] = values
    return scores


def _shortlists(scores: np.ndarray, components: list[Component]) -> list[np.ndarray] | None:
    """For each component, the rows at which it is close to the best or among the best few."""
    n_factors, (mean, total) = sum(c.posterior.rank for c in components), _SHORTLIST_RANKS
    if len(components) <= 2 * _SHORTLIST or n_factors < max(mean * len(components), total):
        return None
    least = np.minimum(
        np.partition(scores, -_SHORTLIST, axis=0)[-_SHORTLIST], scores.max(0) - 2 * _LOG_CUTOFF
    )
    return [np.flatnonzero(row >= least) for row in scores]


def step(points: Points, state: State, model: Model) -> State:
    """Share the points out, drop the components that are not worth keeping, and refit the rest.

    With many factors, later steps score each point against its best few components only, until the next move.
    """
    components = state.components
    points.suit(max(c.posterior.dynamic_range for c in components))
    if state.shortlists is None:
        scores = log_joint(points, components, state.sticks.log_weights)
    else:
        scores = _shortlisted_log_joint(points, state, state.shortlists)
    shares = share_out(scores)
    kept = _prune(scores, components, shares)
    if len(kept) < len(components):
        scores = scores[kept]
        shares = share_out(scores)
    drafts = [components[t].given(members) for t, members in zip(kept, shares, strict=True)]
    refitted = fit_components(points, drafts, model)
    if state.shortlists is None:
        shortlists = _shortlists(scores, refitted)
    else:
        shortlists = [state.shortlists[t] for t in kept]
    return State.of(refitted, model)._replace(shortlists=shortlists)
