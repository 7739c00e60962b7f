"""The density that a fit predicts.

q decides which points share a component, and which factors are on beyond doubt. Its moments make a poor
predictor, though: ignoring how loadings and coordinates trade off, it charges each factor for all N
directions and credits the noise with too few. So each component is estimated from its scatter as a spiked
covariance, with the shrinkage that minimises expected log loss when N/m is not small.
"""

import numpy as np

from rfgrn.mixture.density import Mixture
from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.posterior import Posterior

_DETECTABLE = 1.5  # snr over √(N/m) from which a factor is kept; below 1 it cannot be seen at all


def _spiked_covariance(posterior: Posterior, prior: Prior) -> tuple[np.ndarray, float]:
    """Loadings, (N, rank), and noise variance."""
    mass, mean, total, energies, axes = posterior.scatter
    energies = energies[: max(int(mass) - 2, 0)]
    g, h = prior.noise_precision

    # For each possible rank: the directions and points that remain, and the noise that they show.
    ranks = np.arange(len(energies) + 1)
    n_dims, n_points = len(mean) - ranks, np.maximum(mass - 1 - ranks, 0)
    left = np.maximum(total - np.append(0, energies.cumsum()), 0)
    noise = np.maximum((2 * h + left) / (2 * g + n_dims * n_points), prior.min_noise_variance)
    aspect = n_dims / np.maximum(n_points, 1)
    snr = _DETECTABLE * np.sqrt(aspect)
    threshold = n_points * noise * (1 + snr) * (1 + aspect / snr)
    rank = np.logical_and.accumulate((energies > threshold[:-1]) | (ranks[:-1] < posterior.rank)).sum()

    # A sample eigenvalue overstates its factor, and only part of the factor lies along the sample axis.
    noise, aspect = noise[rank], n_dims[rank] / max(mass - 1, 1)
    excess = (energies[:rank] / (max(mass - 1, 1) * noise) - 1 - aspect) / 2
    snr = np.maximum(excess + np.sqrt(np.maximum(excess**2 - aspect, 0)), np.sqrt(aspect))
    along = (snr**2 - aspect) / (snr + aspect)
    astray = (snr - along).sum() / n_dims[rank]
    unit = noise * (1 + 1 / mass)  # the mean is uncertain too
    return axes[:, :rank] * np.sqrt(unit * np.maximum(along - astray, 0)), unit * (1 + astray)


def predictive_mixture(posteriors: list[Posterior], prior: Prior) -> Mixture:
    """The mixture, heaviest component first."""
    posteriors = sorted(posteriors, key=lambda p: -p.scatter.mass)
    masses = np.array([p.scatter.mass for p in posteriors])
    means = np.array([p.scatter.mean for p in posteriors])
    factors, noise_variances = zip(*(_spiked_covariance(p, prior) for p in posteriors), strict=True)
    loadings = np.zeros((*means.shape, max(f.shape[1] for f in factors)))
    for padded, factor in zip(loadings, factors, strict=True):
        padded[:, : factor.shape[1]] = factor
    return Mixture(masses / masses.sum(), means, loadings, np.array(noise_variances))
