"""Each component's posterior and share of the bound, in closed form from its scatter.

With m the mass, N the dimension and L_j = A_j Δ_j an active factor, q is a product of

    q(μ) = N(ρ x̄, I / (τ0 + m E α))        q(L_j) = N(l_j u_j, s_j I), u_j an axis of the scatter
    q(α) = Ga(g + mN/2, ·)                 q(Δ_j²) = InvGamma(N/2 + 1, (N/2 + 1) E|L_j|²), either sign
    q(w_j | x) = N(·, 1 / (1 + snr_j))     q(τ_j) = Ga(e + ½, f + E Δ_j² / 2)

where snr_j = E α · E|L_j|². Each z_j is 0 or 1 under q, π is integrated out, and an inactive factor keeps
its prior. Given E α, the best q(L) q(w) is the empirical variational PCA of Nakajima et al. (JMLR 2013),
which replaces EM's slow alternation between the two.
"""

from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.points import Quadratic
from rfgrn.mixture.variational.scatter import Scatter, tabulate

_NOISE_STEPS = 2
_THRESHOLD = 2.5129  # a factor pays for itself from snr = this · √(N/m)
_MIN_FREEDOM = 0.02  # share of the mN numbers that is always left to estimate the noise


class Posterior(NamedTuple):
    """q for one component; a point estimate is the special case that `predictive` makes."""

    scatter: Scatter
    precision: float  # E α
    mean: np.ndarray  # (N,) E μ
    snr: np.ndarray  # (rank,)
    lengths: np.ndarray  # (rank,) l
    log_normaliser: float  # the expected log-likelihood at the mean
    divergence: float  # KL(q ‖ prior) of the parameters
    evidence: float  # the members' expected log-likelihood, less the divergence

    @property
    def rank(self) -> int:
        return len(self.snr)

    @property
    def dynamic_range(self) -> float:
        """The members' mean square over the noise variance: how much a distance cancels."""
        mass, mean, total, *_ = self.scatter
        return self.precision * (total / mass + mean @ mean) / len(mean)

    def log_likelihood(self, log_weight: float) -> Quadratic:
        """E log p(x, w, t) − E log q(w | x, t) at the best q(w | x, t), as a function of x."""
        scales = self.precision * self.lengths / np.sqrt(2 + 2 * self.snr)
        basis = self.scatter.axes[:, : self.rank] * scales
        return Quadratic(log_weight + self.log_normaliser, self.precision, self.mean, basis)


def gamma_divergence(
    shape: np.ndarray | float, mean: np.ndarray | float, prior: tuple[float, float]
) -> np.ndarray:
    """KL from the gamma distribution with this shape and mean to a (shape, rate) prior."""
    shape0, rate0 = prior
    rates = shape0 * np.log(shape / (mean * rate0)) + mean * rate0 - shape
    return (shape - shape0) * digamma(shape) - gammaln(shape) + lgamma(shape0) + rates


def _scale_divergence(power: np.ndarray, n_dims: int, prior: Prior) -> np.ndarray:
    """What Δ and τ cost beyond a prior on L_j tuned to its power E|L_j|²."""
    e, f = prior.scale_precision
    shape = n_dims / 2 + 1
    psi = digamma(shape)
    entropy = shape + log(shape) + lgamma(shape) - (1 + shape) * psi
    student = e * log(f) + lgamma(e + 0.5) - lgamma(e) - log(2 * pi) / 2
    constant = (n_dims + 1) / 2 * (psi - log(shape)) + entropy + student
    return (e + 0.5) * np.log(f + shape / n_dims * power) - np.log(power) / 2 - constant


def _snr(energies: np.ndarray, m: np.ndarray, n_dims: int) -> np.ndarray:
    """Each factor's snr given its energy in units of the noise; 0 if it is too weak to keep."""
    excess = (energies - n_dims - m) / (2 * m)
    snr = excess + np.sqrt(np.maximum(excess**2 - n_dims / m, 0))
    return snr * (snr > _THRESHOLD * np.sqrt(n_dims / m))


def _noise_precision(
    m: np.ndarray, total: np.ndarray, energies: np.ndarray, offset: np.ndarray, n_dims: int, prior: Prior
) -> np.ndarray:
    """E α: the scatter that the factors leave, over the degrees of freedom that they leave."""
    g, h = prior.noise_precision
    least = _MIN_FREEDOM * m * n_dims

    def ratio(freedom: np.ndarray, left: np.ndarray) -> np.ndarray:
        freedom = 2 * g + np.maximum(freedom, least)
        return np.minimum(freedom / (2 * h + np.maximum(left, 0)), 1 / prior.min_noise_variance)

    # Start from the highest rank whose last factor stands out of the noise that this rank would leave.
    ranks = np.arange(energies.shape[1])
    freedom = (m - 1) * n_dims - ranks * (m + n_dims)
    alphas = ratio(freedom, total - energies.cumsum(1) + energies)
    stands = (_snr(alphas[:, 1:] * energies[:, :-1], m, n_dims) > 0) & (freedom[:, 1:] > least)
    alpha = alphas[np.arange(len(m)), (stands * ranks[1:]).max(1, initial=0), None]

    for _ in range(_NOISE_STEPS):
        snr = _snr(alpha * energies, m, n_dims)
        active = energies * (snr > 0)
        explained = active.sum(1, keepdims=True)
        shrinkage = prior.mean_precision / (prior.mean_precision + alpha * m)
        used = alpha * explained - m * snr.sum(1, keepdims=True) + n_dims * (1 - shrinkage)
        alpha = ratio(m * n_dims - used, total - explained + m * offset * shrinkage**2)
    return alpha


def infer(scatters: list[Scatter], prior: Prior, max_rank: int) -> list[Posterior]:
    """The posterior of each component. Arrays here are (T, 1) or, for the factors, (T, k)."""
    n_dims = len(scatters[0].mean)
    m, total, energies = tabulate(scatters)
    offset = np.array([[s.mean @ s.mean] for s in scatters])
    alpha = _noise_precision(m, total, energies, offset, n_dims, prior)

    # A factor is on while it and all stronger ones raise the bound.
    log_odds = log(prior.factor_a / (prior.factor_b * max(max_rank - 1, 1)))
    snr = _snr(alpha * energies, m, n_dims)
    power = np.where(snr > 0, snr / alpha, 1)
    cost = n_dims / 2 * np.log1p(m * snr / n_dims) + _scale_divergence(power, n_dims, prior) - log_odds
    on = np.logical_and.accumulate((snr > 0) & (m / 2 * (snr - np.log1p(snr)) > cost), axis=1)
    snr *= on
    lengths = np.sqrt(power - n_dims / (alpha * m + n_dims / power))

    mean_variance = 1 / (prior.mean_precision + alpha * m)
    shrinkage = prior.mean_precision * mean_variance
    shape = prior.noise_precision[0] + m * n_dims / 2
    divergence = (
        (cost * on).sum(1, keepdims=True)
        + max_rank * np.logaddexp(0, log_odds)
        + n_dims / 2 * (shrinkage - 1 - np.log(shrinkage))
        + prior.mean_precision / 2 * offset * (1 - shrinkage) ** 2
        + gamma_divergence(shape, alpha, prior.noise_precision)
    )
    log_alpha = digamma(shape) + np.log(alpha / shape)
    log_normaliser = n_dims / 2 * (log_alpha - log(2 * pi) - alpha * mean_variance)
    log_normaliser -= np.log1p(snr).sum(1, keepdims=True) / 2
    distances = alpha * (total + m * offset * shrinkage**2) - m * snr.sum(1, keepdims=True)
    evidence = m * log_normaliser - distances / 2 - divergence

    scalars = np.hstack([alpha, 1 - shrinkage, log_normaliser, divergence, evidence]).tolist()
    return [
        Posterior(s, precision, kept * s.mean, snr[t, :rank], lengths[t, :rank], *rest)
        for t, (s, rank, (precision, kept, *rest)) in enumerate(
            zip(scatters, on.sum(1), scalars, strict=True)
        )
    ]
