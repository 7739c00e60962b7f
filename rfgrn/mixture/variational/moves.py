"""Births and merges. Each changes a few components only, and is kept only if the bound rises."""

from dataclasses import dataclass

import numpy as np

from rfgrn.mixture.variational.ascent import (
    MIN_MASS,
    Component,
    Draft,
    Model,
    State,
    fit_components,
    log_joint,
    share_out,
)
from rfgrn.mixture.variational.points import Members, Points
from rfgrn.mixture.variational.posterior import Posterior

_BIRTH_STEPS = 6
_MIN_PARENT_ROWS = 8
_RETRY_CHANGE = 0.25  # share by which a component's mass must change before it is tried again
_CUT_AXES = 32
_CUTS_OF_A_KIND = 4
_OUTLIER_SHARES = (0.5, 0.1, 0.01)
_MERGE_SAMPLE = 64  # members of each component by which its partner is chosen


def _best_cut(points: Points, weights: np.ndarray, parent: Posterior, model: Model) -> np.ndarray:
    """A mask that divides a component's points, true on the less typical side.

    Two kinds of data may differ in position, in subspace or in spread. Cuts of each sort are rated by
    the fit of a diagonal Gaussian to each side, in the parent's leading axes.
    """
    axes = parent.scatter.axes[:, : min(parent.rank + 1, _CUT_AXES)]
    coordinates, distances = points.project(parent.scatter.mean, axes)
    squares = coordinates**2
    n_rest = points.n_dims - axes.shape[1]
    rest = (distances - squares.sum(1)) / n_rest
    floor = model.prior.min_noise_variance
    white = coordinates / np.sqrt(parent.scatter.energies[: axes.shape[1]] / parent.scatter.mass + floor)

    seeds = white[model.rng.choice(len(white), _CUTS_OF_A_KIND)]
    alignment = np.abs(seeds @ white.T)
    oddness = (white**2).sum(1) + n_rest * rest * parent.precision
    limits = np.sort(oddness)[[-1 - max(int(share * len(white)), 3) for share in _OUTLIER_SHARES]]
    cuts = np.vstack(
        [
            coordinates.T[:_CUTS_OF_A_KIND] > 0,
            alignment > 0.6 * alignment.mean(1, keepdims=True),
            oddness > limits[:, None],
        ]
    )

    sides = np.vstack([cuts, ~cuts]) * weights
    masses = sides.sum(1)
    sides /= masses[:, None] + floor
    variances = np.maximum(sides @ squares - (sides @ coordinates) ** 2, floor)
    log_volume = np.log(variances).sum(1) + n_rest * np.log(np.maximum(sides @ rest, floor))
    fit = np.where(masses < 2 * MIN_MASS, -np.inf, masses * (np.log(masses + floor) - log_volume / 2))
    cut = cuts[fit.reshape(2, -1).sum(0).argmax()]
    return cut if (cut - cut.mean()) @ oddness > 0 else ~cut


@dataclass
class _Birth:
    """Two children that compete for one parent's points. The first inherits its past."""

    index: int
    parent: Component
    shares: list[Members]  # rows count within the parent's members
    children: list[Component]
    gain: float = -np.inf

    def drafts(self) -> list[Draft]:
        rows, weights = self.parent.members
        guides = [child.posterior for child in self.children]
        return [
            Draft(Members(rows[share.rows], weights[share.rows] * share.weights), guide, past)
            for share, guide, past in zip(self.shares, guides, (self.parent.past, ()), strict=True)
        ]

    def is_viable(self) -> bool:
        return all(d.past or d.members.weights.sum() >= MIN_MASS for d in self.drafts())

    def rate(self, children: list[Component]) -> None:
        masses = np.array([child.mass for child in children])
        self.children = children
        self.gain = (
            sum(c.score for c in children) - self.parent.score + masses @ np.log(masses / masses.sum())
        )

    def reshare(self, points: Points) -> None:
        log_weights = np.log([child.mass for child in self.children])
        self.shares = share_out(
            log_joint(points.subset(self.parent.members.rows), self.children, log_weights)
        )


def _conceive(points: Points, index: int, parent: Component, model: Model) -> _Birth:
    rows, weights = parent.members
    cut = _best_cut(points.subset(rows), weights, parent.posterior, model)
    shares = [Members(np.flatnonzero(side), np.ones(side.sum())) for side in (~cut, cut)]
    return _Birth(index, parent, shares, [parent, parent])


def give_birth(points: Points, state: State, model: Model) -> State:
    """Try to divide each component in two."""
    if len(state.components) == model.max_components:
        return state
    components = list(state.components)
    births = [
        _conceive(points, t, c, model)
        for t, c in enumerate(components)
        if len(c.members.rows) >= _MIN_PARENT_ROWS and abs(c.mass - c.settled_mass) > _RETRY_CHANGE * c.mass
    ]
    # All births advance together, because `infer` costs about the same for one component as for many.
    running = births
    for steps_left in reversed(range(_BIRTH_STEPS)):
        running = [birth for birth in running if birth.is_viable()]
        children = fit_components(points, [d for birth in running for d in birth.drafts()], model)
        undecided = []
        for i, birth in enumerate(running):
            before = birth.gain
            birth.rate(children[2 * i : 2 * i + 2])
            is_first = before == -np.inf
            if is_first or birth.gain < 0 < birth.gain + steps_left * (birth.gain - before):
                birth.reshare(points)
                undecided.append(birth)
        running = undecided

    for birth in sorted(births, key=lambda birth: -birth.gain):
        if birth.gain > 0 and len(components) < model.max_components:
            grown = [*components, birth.children[1]]
            grown[birth.index] = birth.children[0]
            if birth.gain + _stick_surprise(grown, model) > _stick_surprise(components, model):
                components = grown
                continue
        components[birth.index] = birth.parent._replace(settled_mass=birth.parent.mass)
    return State.of(components, model)


def _stick_surprise(components: list[Component], model: Model) -> float:
    """The sticks' evidence beyond the Σ m log m that a move's gain already counts."""
    masses = [c.mass for c in components]
    return model.sticks(masses).evidence - float(np.dot(masses, np.log(masses)))


def _partners(points: Points, state: State) -> list[tuple[int, int]]:
    """Each component with the one that would best explain its points."""
    samples = [c.members.rows[c.members.weights > 0.5][:_MERGE_SAMPLE] for c in state.components]
    scores = log_joint(points.subset(np.concatenate(samples)), state.components, state.sticks.log_weights)
    pairs = set()
    for t, block in enumerate(np.split(scores, np.cumsum([len(rows) for rows in samples[:-1]]), axis=1)):
        fit = block.sum(1)
        fit[t] = -np.inf
        partner = int(fit.argmax())
        pairs.add((min(t, partner), max(t, partner)))
    return sorted(pairs)


def _union(a: Component, b: Component) -> Draft:
    rows, position = np.unique(np.concatenate([a.members.rows, b.members.rows]), return_inverse=True)
    weights = np.bincount(position, np.concatenate([a.members.weights, b.members.weights]))
    return Draft(Members(rows, weights), (a if a.mass > b.mass else b).posterior, a.past + b.past)


def merge(points: Points, state: State, model: Model) -> State:
    """Try to unite each component with its closest rival."""
    if len(state.components) == 1:
        return state
    components = dict(enumerate(state.components))
    pairs = _partners(points, state)
    unions = fit_components(points, [_union(components[s], components[t]) for s, t in pairs], model)
    gains = []
    for pair, union in zip(pairs, unions, strict=True):
        masses = np.array([components[t].mass for t in pair])
        gains.append(
            union.score - sum(components[t].score for t in pair) - masses @ np.log(masses / union.mass)
        )
    for i in np.argsort(gains)[::-1]:
        s, t = pairs[i]
        if s in components and t in components and gains[i] > -20:
            merged = {k: c for k, c in components.items() if k not in (s, t)} | {-1 - i: unions[i]}
            if gains[i] + _stick_surprise([*merged.values()], model) > _stick_surprise(
                [*components.values()], model
            ):
                components = merged
    return State.of([*components.values()], model)
