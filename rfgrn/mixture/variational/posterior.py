"""Each component's posterior and share of the bound, in closed form from its scatter.

With m the mass, N the dimension and L_j = A_j Δ_j an active factor, q is a product of

    q(μ) = N(ρ x̄, I / (τ0 + m E α))        q(L_j) = N(l_j u_j, s_j I), u_j an axis of the scatter
    q(α) = Ga(g + mN/2, ·)                 q(Δ_j²) = InvGamma(N/2 + 1, (N/2 + 1) E|L_j|²), either sign
    q(w_j | x) = N(·, 1 / (1 + snr_j))     q(τ_j) = Ga(e + ½, f + E Δ_j² / 2)

where snr_j = E α · E|L_j|². Each z_j is 0 or 1 under q, π is integrated out, and an inactive factor keeps
its prior. Given E α, the best q(L) q(w) is the empirical variational PCA of Nakajima et al. (JMLR 2013),
which replaces EM's slow alternation between the two.
"""

from collections import Counter
from math import lgamma, log, pi
from typing import NamedTuple
from zlib import crc32

import numpy as np
from scipy.special import digamma, gammaln

from rfgrn.mixture.density import Mixture, stacked_loadings
from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.scatter import DISTINCT_SHARE, MIN_SPREAD_MASS, Quadratic, Scatter, tabulate

_NOISE_STEPS = 2
_THRESHOLD = 2.5129  # a factor pays for itself from snr = this · √(N/m)
_MIN_FREEDOM = 0.02  # share of the mN numbers that is always left to estimate the noise

_DETECTABLE = 1.5  # snr over √(N/m) from which a factor is kept; below 1 it cannot be seen at all
_MIN_SNR = 1e-3  # a kept factor must not shrink into the noise
_SELECTION_NATS = 5.0  # what a component can gain by chance, because the search chose its points
_MAX_COPIES = 8  # a row that recurs far more often is a spike of the density itself


class Posterior(NamedTuple):
    """q for one component; a point estimate is the special case that `predict` makes."""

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


# The Gaussian that best predicts a component's unseen points, and the score to expect of it.
#
# The moments of q make a poor predictor: ignoring how loadings and coordinates trade off, q charges each
# factor for all N directions and drops the weak ones. Here the scatter's axes are kept, and each is given
# the variance that unseen points will show along it (Ledoit and Péché, PTRF 2011). An unseen point's
# expected squared distance is then N, so its expected log density needs no held-out data.


def count_copies(x: np.ndarray) -> int:
    """How often rows recur, the commonest few apart. A copy is no evidence about unseen points."""
    counts = sorted(Counter(map(crc32, x)).values())
    return min(counts[int(DISTINCT_SHARE * (len(counts) - 1))], _MAX_COPIES)


def _rank_and_noise(
    m: np.ndarray, total: np.ndarray, energies: np.ndarray, n_dims: int, prior: Prior
) -> tuple[np.ndarray, np.ndarray]:
    """The highest rank whose last factor stands out of what remains, and the variance that it leaves."""
    g, h = prior.noise_precision
    ranks = np.arange(energies.shape[1])
    dims_left, points_left = n_dims - ranks, np.maximum(m - 1 - ranks, MIN_SPREAD_MASS - 1)
    left = np.maximum(total - energies.cumsum(1) + energies, 0)
    noise = (2 * h + left) / (2 * g + dims_left * points_left)
    aspect = dims_left / points_left
    snr = _DETECTABLE * np.sqrt(aspect)
    threshold = points_left * np.maximum(noise, prior.min_noise_variance) * (1 + snr) * (1 + aspect / snr)
    rank = ((energies > threshold) * (1 + ranks)).max(1)
    noise = noise[np.arange(len(m)), rank, None]
    return rank[:, None], np.where(m < MIN_SPREAD_MASS, 1, noise)  # a lone point takes the data's spread


def _repulsion(energies: np.ndarray, freedom: float) -> np.ndarray:
    """Σ_i e_i / (e_j − e_i), just off the real axis: how sample eigenvalues repel one another."""
    return (energies / (energies[:, None] * (1 + 1j / freedom ** (1 / 3)) - energies)).sum(1)


def predict(scatters: list[Scatter], prior: Prior, copies: int) -> list[Posterior]:
    """Each component as a point estimate, whose `divergence` is what it gains by overfitting.

    Its `evidence` is thus the log-likelihood to expect of as many unseen points. `copies` is from
    `count_copies`. Arrays here are (T, 1) or, for the factors, (T, k).
    """
    n_dims = len(scatters[0].mean)
    m, total, energies = tabulate(scatters, copies)
    rank, measured_noise = _rank_and_noise(m, total, energies, n_dims, prior)
    noise = np.maximum(measured_noise, prior.min_noise_variance)
    on = np.arange(energies.shape[1]) < rank
    freedom, dims_left, points_left = np.maximum(m - 1, 1), n_dims - rank, np.maximum(m - 1 - rank, 1)

    # A factor of this snr shows as an eigenvalue of (1 + snr)(1 + aspect / snr) times the noise.
    aspect = dims_left / points_left
    excess = (energies / (points_left * noise) - 1 - aspect) / 2
    snr = np.maximum(excess + np.sqrt(np.maximum(excess**2 - aspect, 0)), np.sqrt(aspect))
    repulsion = (freedom + dims_left / snr).astype(complex)  # from the noise, then from the other factors
    for t, k in enumerate(rank[:, 0]):
        repulsion[t, :k] += _repulsion(energies[t, :k], freedom[t, 0])
    variances = energies * freedom / np.abs(repulsion) ** 2
    missed = (on * (snr + 1) / (snr + aspect)).sum(1, keepdims=True) / points_left  # what the axes miss

    snr = on * np.maximum(variances / (noise * (1 + missed)) - 1, _MIN_SNR)
    alpha = 1 / (noise * (1 + missed) * (1 + 1 / m))  # the mean is uncertain too
    log_normaliser = (n_dims * np.log(alpha / (2 * np.pi)) - np.log1p(snr).sum(1, keepdims=True)) / 2
    seen = alpha * (total - (energies * snr / (1 + snr)).sum(1, keepdims=True))
    unseen = m * (rank + dims_left * measured_noise / noise)  # mN, unless the noise is at its floor
    optimism = (unseen - seen) / 2 + _SELECTION_NATS
    evidence = m * log_normaliser - seen / 2 - optimism

    lengths = np.sqrt(snr / alpha)
    scalars = np.hstack([alpha, log_normaliser, copies * optimism, copies * evidence]).tolist()
    return [
        Posterior(s, precision, s.mean, snr[t, :k], lengths[t, :k], *rest)
        for t, (s, k, (precision, *rest)) in enumerate(zip(scatters, rank[:, 0], scalars, strict=True))
    ]


def as_mixture(predictions: list[Posterior]) -> Mixture:
    """The density of the components that `predict` gave, heaviest first."""
    predictions = sorted(predictions, key=lambda p: -p.scatter.mass)
    masses = np.array([p.scatter.mass for p in predictions])
    means = np.array([p.mean for p in predictions])
    loadings = stacked_loadings([p.scatter.axes[:, : p.rank] * p.lengths for p in predictions])
    return Mixture(masses / masses.sum(), means, loadings, 1 / np.array([p.precision for p in predictions]))
