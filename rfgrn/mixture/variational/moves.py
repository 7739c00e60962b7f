"""Births and merges. Each changes a few components only, and is kept only if the objective rises."""

from typing import NamedTuple

import numpy as np

from rfgrn.mixture.variational.cuts import best_cut
from rfgrn.mixture.variational.e_step import log_joint, share_out
from rfgrn.mixture.variational.m_step import fit_components
from rfgrn.mixture.variational.points import Members, Points
from rfgrn.mixture.variational.scatter import MIN_SPREAD_MASS
from rfgrn.mixture.variational.state import Component, Draft, Model, State

_BIRTH_STEPS = 6
_MIN_PARENT_ROWS = 8
_RETRY_CHANGE = 0.25  # share by which a component's mass must change before it is tried again
_MERGE_SAMPLE = 64  # members of each component by which its partner is chosen


class _Move(NamedTuple):
    """Components that could replace others with the same points between them."""

    old: dict[int, Component]  # by position in the state
    new: list[Component]
    gain: float  # in the objective, with Σ m log m standing in for the sticks

    @classmethod
    def of(cls, old: dict[int, Component], new: list[Component]) -> "_Move":
        after, before = (sum(c.score + c.mass * np.log(c.mass) for c in side) for side in (new, old.values()))
        return cls(old, new, after - before)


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


def _merges(points: Points, state: State, model: Model) -> list[_Move]:
    pairs = [{t: state.components[t] for t in pair} for pair in _partners(points, state)]
    unions = fit_components(points, [_union(*pair.values()) for pair in pairs], model)
    return [_Move.of(pair, [union]) for pair, union in zip(pairs, unions, strict=True)]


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


def _births(points: Points, parents: dict[int, Component], hurdle: float, model: Model) -> list[_Move]:
    """Fit two children to each parent's points, until they gain `hurdle` or evidently will not.

    All births advance together, because an estimate costs about the same for one component as for many.
    """
    births: dict[int, _Move] = {}
    drafts = {t: _conceive(points, parent, model) for t, parent in parents.items()}
    for steps_left in reversed(range(_BIRTH_STEPS)):
        running = [t for t, pair in drafts.items() if all(map(_is_viable, pair))]
        children = fit_components(points, [draft for t in running for draft in drafts[t]], model)
        drafts = {}
        for i, t in enumerate(running):
            birth = _Move.of({t: parents[t]}, children[2 * i : 2 * i + 2])
            progress = birth.gain - births.get(t, birth).gain
            if t not in births or birth.gain < hurdle < birth.gain + steps_left * progress:
                drafts[t] = _compete(points, parents[t], birth.new)
            births[t] = birth
    return list(births.values())


def _best_first(moves: list[_Move]) -> list[_Move]:
    return sorted(moves, key=lambda move: -move.gain)


class _Lineup:
    """The components as moves change them. Each original can take part in one move."""

    def __init__(self, state: State, model: Model) -> None:
        self.originals = dict(enumerate(state.components))
        self.newcomers: list[Component] = []
        self.objective = state.objective
        self.model = model

    @property
    def is_full(self) -> bool:
        return len(self.originals) + len(self.newcomers) == self.model.max_components

    def state(self) -> State:
        return State.of([*self.originals.values(), *self.newcomers], self.model)

    def allows(self, move: _Move) -> bool:
        return move.old.keys() <= self.originals.keys()

    def attempt(self, move: _Move) -> None:
        """Make the move if it raises the objective, sticks included."""
        if self.allows(move):
            originals = {t: c for t, c in self.originals.items() if t not in move.old}
            objective = State.of([*originals.values(), *self.newcomers, *move.new], self.model).objective
            if objective > self.objective:
                self.originals, self.objective = originals, objective
                self.newcomers += move.new


def _has_changed(component: Component) -> bool:
    return abs(component.mass - component.settled_mass) > _RETRY_CHANGE * component.mass


def rearrange(points: Points, state: State, model: Model) -> State:
    """Merge rivals and divide components. With no room for a birth, a losing merge may pay for it."""
    unsettled = [t for t, c in enumerate(state.components) if _has_changed(c)]
    if not unsettled or model.max_components == 1:
        return state
    lineup = _Lineup(state, model)
    merges = _best_first(_merges(points, state, model))
    for merge in merges:
        lineup.attempt(merge)

    untouched = {t: state.components[t] for t in unsettled if t in lineup.originals}
    parents = {t: c for t, c in untouched.items() if len(c.members.rows) >= _MIN_PARENT_ROWS}
    hurdle = -merges[0].gain if lineup.is_full else 0.0
    for birth in _best_first(_births(points, parents, hurdle, model)):
        spare = [m for m in merges if lineup.allows(m) and m.old.keys().isdisjoint(birth.old)]
        if not lineup.is_full:
            lineup.attempt(birth)
        elif spare:
            lineup.attempt(_Move.of(spare[0].old | birth.old, spare[0].new + birth.new))

    for t in untouched.keys() & lineup.originals.keys():
        lineup.originals[t] = untouched[t]._replace(settled_mass=untouched[t].mass)
    return lineup.state()
