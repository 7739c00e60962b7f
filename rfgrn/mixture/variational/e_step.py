"""Sharing the points out among components."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rfgrn.mixture.variational.points import Members, Points
from rfgrn.mixture.variational.state import Component, State

_LOG_CUTOFF = 7.0  # a component this many nats behind a point's best gets none of it
_SHORTLIST = 3
_SHORTLIST_RANKS = (12, 500)  # mean and sum from which skipped products repay gathering the rows
_UNLISTED = -1e30  # finite, so that a point whose whole shortlist is pruned can still be shared out


def log_joint(points: Points, components: list[Component], log_weights: np.ndarray) -> np.ndarray:
    """log q(t) up to each point's constant, (T, n)."""
    pairs = zip(components, log_weights, strict=True)
    return points.evaluate([c.posterior.log_likelihood(log_weight) for c, log_weight in pairs])


def share_out(scores: np.ndarray) -> list[Members]:
    """A softmax over axis 0, kept sparse so that the M-step visits each point about once."""
    n_components, n = scores.shape
    best = scores.max(0)
    entries = np.flatnonzero(scores >= best - _LOG_CUTOFF)
    rows = entries % n
    weights = np.exp(scores.take(entries) - best.take(rows))
    weights = weights / np.bincount(rows, weights).take(rows)
    edges = np.searchsorted(entries, n * np.arange(n_components + 1))
    return [Members(rows[a:b], weights[a:b]) for a, b in pairwise(edges)]


def prune(scores: np.ndarray, components: list[Component], shares: list[Members]) -> list[int]:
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


def contest(points: Points, state: State) -> np.ndarray:
    """`log_joint` for a whole state, computed only on its shortlists if it has them."""
    shortlists = state.shortlists
    if shortlists is None:
        return log_joint(points, state.components, state.sticks.log_weights)

    def score(t: int) -> np.ndarray:
        subset = replace(points.subset(shortlists[t]), map=map)  # a task must not wait for others
        return log_joint(subset, state.components[t : t + 1], state.sticks.log_weights[t : t + 1])[0]

    scores = np.full((len(shortlists), len(points)), _UNLISTED)
    for t, values in enumerate(points.map(score, range(len(shortlists)))):
        scores[t, shortlists[t]] = values
    return scores


def shortlist(scores: np.ndarray, components: list[Component]) -> list[np.ndarray] | None:
    """For each component, the rows at which it is close to the best or among the best few."""
    n_factors, (mean, total) = sum(c.posterior.rank for c in components), _SHORTLIST_RANKS
    if len(components) <= 2 * _SHORTLIST or n_factors < max(mean * len(components), total):
        return None
    last_listed = np.partition(scores, -_SHORTLIST, axis=0)[-_SHORTLIST]
    least = np.minimum(last_listed, scores.max(0) - 2 * _LOG_CUTOFF)
    return [np.flatnonzero(row >= least) for row in scores]
