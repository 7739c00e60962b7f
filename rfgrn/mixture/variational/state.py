"""What a variational fit consists of."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma

from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.points import Members
from rfgrn.mixture.variational.posterior import Posterior, gamma_divergence, infer
from rfgrn.mixture.variational.predictive import count_copies, predict
from rfgrn.mixture.variational.scatter import Scatter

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
    """A complete q and the value that `Model` sets on it."""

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

    def revalued(self, model: Model) -> State:
        """The same points in the same components, under another objective."""
        posteriors = model.estimate([c.posterior.scatter for c in self.components])
        drafts = [Draft(c.members, past=c.past) for c in self.components]
        return State.of(list(map(Component.of, drafts, posteriors, strict=True)), model)
