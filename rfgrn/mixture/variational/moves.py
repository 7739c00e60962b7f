"""Choosing among births and merges. One is kept only if the objective rises."""

from rfgrn.mixture.variational.points import Points
from rfgrn.mixture.variational.proposals import Move, propose_births, propose_merges
from rfgrn.mixture.variational.state import Component, Model, State

_RETRY_CHANGE = 0.25  # share by which a component's mass must change before it is tried again
_STICK_NATS = 20.0  # a move that loses more than this is not saved by its sticks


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

    def settled(self, parents: dict[int, Component]) -> State:
        """The state, in which those of `parents` that still stand are not to be tried again as they are."""
        for t in parents.keys() & self.originals.keys():
            self.originals[t] = parents[t]._replace(settled_mass=parents[t].mass)
        return self.state()

    def allows(self, move: Move) -> bool:
        return move.old.keys() <= self.originals.keys()

    def attempt(self, move: Move) -> None:
        """Make the move if it raises the objective, sticks included."""
        if move.gain > -_STICK_NATS and self.allows(move):
            originals = {t: c for t, c in self.originals.items() if t not in move.old}
            objective = State.of([*originals.values(), *self.newcomers, *move.new], self.model).objective
            if objective > self.objective:
                self.originals, self.objective = originals, objective
                self.newcomers += move.new


def _unsettled(components: dict[int, Component]) -> dict[int, Component]:
    """Those that have changed since a birth from them last failed."""
    return {t: c for t, c in components.items() if abs(c.mass - c.settled_mass) > _RETRY_CHANGE * c.mass}


def merge(points: Points, state: State, model: Model) -> State:
    """Pool the rivals that do better as one."""
    lineup = _Lineup(state, model)
    for move in propose_merges(points, state, model):
        lineup.attempt(move)
    return lineup.state()


def _divide(points: Points, state: State, model: Model) -> State:
    """Make the best births that there is room for."""
    lineup = _Lineup(state, model)
    parents = _unsettled(lineup.originals)
    for birth in propose_births(points, parents, 0.0, model):
        if lineup.is_full:
            return lineup.state()
        lineup.attempt(birth)
    return lineup.settled(parents)


def _exchange(points: Points, state: State, model: Model) -> State:
    """Make room for births with merges, even losing ones if the birth gains more."""
    lineup, merges = _Lineup(state, model), propose_merges(points, state, model)
    for move in merges:
        lineup.attempt(move)
    parents = _unsettled(lineup.originals)
    for birth in propose_births(points, parents, -merges[0].gain if lineup.is_full else 0.0, model):
        spare = [m for m in merges if lineup.allows(m) and m.old.keys().isdisjoint(birth.old)]
        if not lineup.is_full:
            lineup.attempt(birth)
        elif spare:
            lineup.attempt(Move.of(spare[0].old | birth.old, spare[0].new + birth.new))
    return lineup.settled(parents)


def rearrange(points: Points, state: State, model: Model) -> State:
    """Births while they pay and there is room; merges, which seldom pay meanwhile, after that."""
    if model.max_components == 1 or not _unsettled(dict(enumerate(state.components))):
        return state
    if len(state.components) == model.max_components:
        return _exchange(points, state, model)
    divided = _divide(points, state, model)
    return divided if divided.objective > state.objective else merge(points, divided, model)
