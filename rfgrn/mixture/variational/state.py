"""What a variational fit consists of."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.points import Members
from rfgrn.mixture.variational.posterior import Posterior
from rfgrn.mixture.variational.scatter import Scatter
from rfgrn.mixture.variational.sticks import Sticks, break_sticks


@dataclass(frozen=True)
class Model:
    """What is fixed during a fit."""

    prior: Prior
    max_components: int
    max_rank: int
    rng: np.random.Generator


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
        sticks = break_sticks(np.array([c.mass for c in components]), model.prior, model.max_components)
        return cls(components, sticks, sticks.evidence + sum(c.score for c in components))
