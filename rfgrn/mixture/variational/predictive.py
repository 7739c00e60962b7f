"""The Gaussian that best predicts a component's unseen points, and the score to expect of it.

The moments of q make a poor predictor: ignoring how loadings and coordinates trade off, q charges each
factor for all N directions and drops the weak ones. Here the scatter's axes are kept, and each is given
the variance that unseen points will show along it (Ledoit and Péché, PTRF 2011). An unseen point's
expected squared distance is then N, so its expected log density needs no held-out data.
"""

from collections import Counter
from zlib import crc32

import numpy as np

from rfgrn.mixture.density import Mixture, stacked_loadings
from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.posterior import Posterior
from rfgrn.mixture.variational.scatter import DISTINCT_SHARE, MIN_SPREAD_MASS, Scatter, tabulate

_DETECTABLE = 1.5  # snr over √(N/m) from which a factor is kept; below 1 it cannot be seen at all
_MIN_SNR = 1e-3  # a kept factor must not shrink into the noise
_SELECTION_NATS = 5.0  # what a component can gain by chance, because the search chose its points
_MAX_COPIES = 8  # a row that recurs far more often is a spike of the density itself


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
    """Σ_i e_i / (e_j − e_i), just off the real axis: how sample eigenvalues push one another apart."""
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
    push = (freedom + dims_left / snr).astype(complex)  # from the noise, then from the other factors
    for t, k in enumerate(rank[:, 0]):
        push[t, :k] += _repulsion(energies[t, :k], freedom[t, 0])
    variances = energies * freedom / np.abs(push) ** 2
    astray = (on * (snr + 1) / (snr + aspect)).sum(1, keepdims=True) / points_left  # what the axes miss

    snr = on * np.maximum(variances / (noise * (1 + astray)) - 1, _MIN_SNR)
    alpha = 1 / (noise * (1 + astray) * (1 + 1 / m))  # the mean is uncertain too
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
