"""Candidate births and merges, each of which changes a few components only."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rfgrn.mixture.variational.cuts import best_cut
from rfgrn.mixture.variational.e_step import log_joint, share_out
from rfgrn.mixture.variational.m_step import fit_components
from rfgrn.mixture.variational.points import Members, Points
from rfgrn.mixture.variational.scatter import MIN_SPREAD_MASS
from rfgrn.mixture.variational.state import Component, Draft, Model, State

_BIRTH_STEPS = 6
_FIRST_HOPE = 0.03  # nats a point and dimension that steps may add to a first cut, beside the entropy of q(t)
_MIN_PARENT_ROWS = 8
_MERGE_SAMPLE = 64  # members of each component by which its partner is chosen


class Move(NamedTuple):
    """Components that could replace others with the same points between them."""

    old: dict[int, Component]  # by position in the state
    new: list[Component]
    gain: float  # in the objective, with Σ m log m standing in for the sticks

    @classmethod
    def of(cls, old: dict[int, Component], new: list[Component]) -> Move:
        after, before = (sum(c.score + c.mass * np.log(c.mass) for c in side) for side in (new, old.values()))
        return cls(old, new, after - before)


def _best_first(moves: Iterable[Move]) -> list[Move]:
    return sorted(moves, key=lambda move: -move.gain)


def _partners(points: Points, state: State) -> list[tuple[int, int]]:
    """Each component with the one that would best explain its points."""
    samples = [c.members.rows[c.members.weights > 0.5][:_MERGE_SAMPLE] for c in state.components]
    scores = log_joint(points.subset(np.concatenate(samples)), state.components, state.sticks.log_weights)
    owner = np.repeat(np.eye(len(samples), dtype=scores.dtype), [len(rows) for rows in samples], axis=0)
    fit = scores @ owner
    np.fill_diagonal(fit, -np.inf)
    return sorted({(min(s, t), max(s, t)) for s, t in enumerate(fit.argmax(0).tolist()) if s != t})


def _union(a: Component, b: Component) -> Draft:
    rows, position = np.unique(np.concatenate([a.members.rows, b.members.rows]), return_inverse=True)
    weights = np.bincount(position, np.concatenate([a.members.weights, b.members.weights]))
    return Draft(Members(rows, weights), (a if a.mass > b.mass else b).posterior, a.past + b.past)


def propose_merges(points: Points, state: State, model: Model) -> list[Move]:
    """Each component pooled with its partner, best first."""
    pairs = [{t: state.components[t] for t in pair} for pair in _partners(points, state)]
    unions = fit_components(points, [_union(*pair.values()) for pair in pairs], model)
    return _best_first(Move.of(pair, [union]) for pair, union in zip(pairs, unions, strict=True))


def _children(parent: Component, shares: list[Members], guides: list[Component]) -> list[Draft]:
    """Two drafts that share the parent's points; the first inherits its past."""
    rows, weights = parent.members
    return [
        Draft(Members(rows[share.rows], weights[share.rows] * share.weights), guide.posterior, past)
        for share, guide, past in zip(shares, guides, (parent.past, ()), strict=True)
    ]


def _conceive(points: Points, parent: Component, model: Model) -> list[Draft]:
    rows, weights = parent.members
    cut = best_cut(points.subset(rows), weights, parent.posterior, model)
    shares = [Members(np.flatnonzero(side), np.ones(side.sum())) for side in (~cut, cut)]
    return _children(parent, shares, [parent, parent])


def _compete(points: Points, parent: Component, children: list[Component]) -> list[Draft]:
    scores = log_joint(points.subset(parent.members.rows), children, np.log([c.mass for c in children]))
    return _children(parent, share_out(scores), children)


def _is_viable(child: Draft) -> bool:
    return bool(child.past) or child.members.weights.sum() >= MIN_SPREAD_MASS


def propose_births(points: Points, parents: dict[int, Component], hurdle: float, model: Model) -> list[Move]:
    """Two children for each parent, fitted until they gain `hurdle` or evidently will not; best first.

    All births advance together, because an estimate costs about the same for one component as for many.
    """
    births: dict[int, Move] = {}
    drafts = {
        t: _conceive(points, parent, model)
        for t, parent in parents.items()
        if len(parent.members.rows) >= _MIN_PARENT_ROWS
    }
    for steps_left in reversed(range(_BIRTH_STEPS)):
        running = [t for t, pair in drafts.items() if all(map(_is_viable, pair))]
        children = fit_components(points, [draft for t in running for draft in drafts[t]], model)
        drafts = {}
        for i, t in enumerate(running):
            birth = Move.of({t: parents[t]}, children[2 * i : 2 * i + 2])
            if t in births:
                hope = steps_left * (birth.gain - births[t].gain)
            else:
                hope = parents[t].mass * (np.log(2) + _FIRST_HOPE * points.n_dims)
            if birth.gain < hurdle < birth.gain + hope:
                drafts[t] = _compete(points, parents[t], birth.new)
            births[t] = birth
    return _best_first(births.values())
