"""The stick-breaking weights: q(v_t) = Beta(1 + m_t, E η + Σ_{l>t} m_l) and a gamma q(η)."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma

from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.posterior import gamma_divergence


class Sticks(NamedTuple):
    log_weights: np.ndarray  # (T,) E log λ_t
    concentration: float  # E η
    evidence: float  # E log p(t, v, η) − E log q(v, η)


def break_sticks(masses: np.ndarray, prior: Prior, max_components: int) -> Sticks:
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
