"""The state of a variational fit, its E step (responsibilities) and its M step (posteriors)."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma

from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.posterior import Posterior, count_copies, gamma_divergence, infer, predict
from rfgrn.mixture.variational.scatter import Members, Points, Scatter, decompose, decompose_rows, pool

_LOG_CUTOFF = 7.0  # a component this many nats behind a point's best gets none of it
_SHORTLIST = 3
_SHORTLIST_RANKS = (12, 500)  # mean and sum from which skipped products repay gathering the rows
_UNLISTED = -1e30  # finite, so that a point whose whole shortlist is pruned can still be assigned

_SPARE_AXES = 6
_EXACT_DIMS = 40  # up to here the whole scatter matrix is as cheap as a sketch
_EXACT_WIDTHS = 3  # likewise, as a multiple of the sketch's width


# The stick-breaking weights: q(v_t) = Beta(1 + m_t, E η + Σ_{l>t} m_l) and a gamma q(η).


class Sticks(NamedTuple):
    log_weights: np.ndarray  # (T,) E log λ_t
    concentration: float  # E η
    evidence: float  # E log p(t, v, η) − E log q(v, η)


def _break_sticks(masses: np.ndarray, prior: Prior, max_components: int) -> Sticks:
    """The weights' posterior, with the heaviest component first on the stick.

    Unused components keep their prior, which costs nothing; the last possible one has v = 1.
    """
    order = np.argsort(-masses, kind="stable")
    n_free = min(len(masses), max_components - 1)
    heads = 1 + masses[order][:n_free]
    tails = np.maximum(masses.sum() - masses[order].cumsum()[:n_free], 0)
    shape, rate = prior.concentration[0] + n_free, prior.concentration[1]
    eta = shape / (rate + np.log1p(masses.sum()))  # −Σ log(1 − v) telescopes to about log n
    eta = shape / (rate + (digamma(heads + tails + eta) - digamma(tails + eta)).sum())

    both = digamma(heads + tails + eta)
    sorted_log_weights = np.zeros(len(masses))
    sorted_log_weights[:n_free] = digamma(heads) - both
    sorted_log_weights[1:] += (digamma(tails + eta) - both).cumsum()[: len(masses) - 1]
    evidence = betaln(heads, tails + eta).sum() + n_free * (digamma(shape) + np.log(eta / shape))
    evidence -= gamma_divergence(shape, eta, prior.concentration)
    return Sticks(sorted_log_weights[np.argsort(order)], eta, evidence)


@dataclass(frozen=True)
class Model:
    """What is fixed during a fit."""

    prior: Prior
    max_components: int
    max_rank: int
    rng: np.random.Generator
    predictive: bool = False  # whether the objective is the expected held-out log-likelihood, or the bound
    copies: int = 1  # of a typical row

    def predictor(self, x: np.ndarray) -> Model:
        """This model, with the objective of predicting new rows like those of x."""
        return replace(self, predictive=True, copies=count_copies(x))

    def estimate(self, scatters: list[Scatter]) -> list[Posterior]:
        """Each component's parameters and its share of the objective."""
        if self.predictive:
            return predict(scatters, self.prior, self.copies)
        return infer(scatters, self.prior, self.max_rank)


class Draft(NamedTuple):
    """A component's points, before its posterior is computed."""

    members: Members
    guide: Posterior | None = None  # an earlier fit, whose axes probe the points
    past: tuple[Scatter, ...] = ()  # the points of a stream that are no longer held
    settled_mass: float = 0.0  # the mass at which a birth from it last failed


class Component(NamedTuple):
    """A draft with its posterior."""

    members: Members
    posterior: Posterior
    score: float  # its share of the objective, the sticks apart: the evidence plus the entropy of its q(t)
    past: tuple[Scatter, ...]
    settled_mass: float

    @classmethod
    def of(cls, draft: Draft, posterior: Posterior) -> Component:
        entropy = -float(draft.members.weights @ np.log(draft.members.weights))
        return cls(draft.members, posterior, posterior.evidence + entropy, draft.past, draft.settled_mass)

    @property
    def mass(self) -> float:
        return self.posterior.scatter.mass

    def given(self, members: Members) -> Draft:
        """This component with other members."""
        return Draft(members, self.posterior, self.past, self.settled_mass)


class State(NamedTuple):
    """A complete variational distribution q, and the value of the objective."""

    components: list[Component]
    sticks: Sticks
    objective: float
    shortlists: list[np.ndarray] | None = None  # for each component, the rows that it may compete for

    @classmethod
    def of(cls, components: list[Component], model: Model) -> State:
        sticks = _break_sticks(np.array([c.mass for c in components]), model.prior, model.max_components)
        return cls(components, sticks, sticks.evidence + sum(c.score for c in components))

    @property
    def entropy(self) -> float:
        """The entropy of q(t), summed over the points."""
        return sum(c.score - c.posterior.evidence for c in self.components)

    def rescored(self, model: Model) -> State:
        """The same points in the same components, under another objective."""
        posteriors = model.estimate([c.posterior.scatter for c in self.components])
        drafts = [Draft(c.members, past=c.past) for c in self.components]
        return State.of(list(map(Component.of, drafts, posteriors, strict=True)), model)


# The E step.


def log_joint(points: Points, components: list[Component], log_weights: np.ndarray) -> np.ndarray:
    """log q(t) up to each point's constant, (T, n)."""
    pairs = zip(components, log_weights, strict=True)
    return points.evaluate([c.posterior.log_likelihood(log_weight) for c, log_weight in pairs])


def responsibilities(scores: np.ndarray) -> list[Members]:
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


def expected_log_joint(points: Points, state: State) -> np.ndarray:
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


# The M step.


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
    if points.widen_for(max(p.dynamic_range for p in posteriors)):
        return fit_components(points, drafts, model)
    return [Component.of(draft, posterior) for draft, posterior in zip(drafts, posteriors, strict=True)]
