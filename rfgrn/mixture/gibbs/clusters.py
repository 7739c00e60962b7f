"""Sets of points, each with its best single factor analyzer and an estimate of the evidence for it.

Burn-in compares partitions by this evidence. Kept sweeps never use it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from rfgrn.mixture.density import Mixture, stacked_loadings
from rfgrn.mixture.gibbs.state import Hyper
from rfgrn.mixture.start import principal_axes

_FIRST_WIDTH = 16  # axes to look for at first; doubled for as long as all of them prove to be factors
_MAX_ROUNDING_NATS = 0.003  # of the evidence, per point, before a float32 fit is redone in float64


class Cluster(NamedTuple):
    """Probabilistic PCA of some rows of the data, at the rank with the most evidence."""

    rows: np.ndarray  # (m,)
    mean: np.ndarray  # (N,)
    loadings: np.ndarray  # (N, k) orthogonal columns, longest first
    noise_variance: float
    log_evidence: float  # its term of log p(x, partition)


def as_mixture(clusters: list[Cluster]) -> Mixture:
    """The clusters as a density, weighted by size."""
    sizes = np.array([len(cluster.rows) for cluster in clusters])
    return Mixture(
        weights=sizes / sizes.sum(),
        means=np.array([cluster.mean for cluster in clusters]),
        loadings=stacked_loadings([cluster.loadings for cluster in clusters]),
        noise_variances=np.array([cluster.noise_variance for cluster in clusters]),
    )


def _explain_scatter(
    energies: np.ndarray, total: float, dof: int, n_dims: int, hyper: Hyper
) -> tuple[np.ndarray, float, float]:
    """Choose the rank and noise of a centred matrix of `dof` × N values.

    `energies` are its leading squared singular values and `total` is the sum of them all. The evidence
    is the variational bound for low rank plus noise, which has a closed form at a given noise variance;
    that is tried at the estimate that each rank implies. Returns each factor's variance, the noise
    variance and the log evidence.
    """
    ranks = np.arange(len(energies) + 1)
    residuals = total - np.append(0, energies.cumsum())
    noise = (residuals / np.maximum((dof - ranks) * (n_dims - ranks), 1)).clip(1 / hyper.max_alpha)
    # A factor of snr times the noise variance shows as an eigenvalue of (1 + snr)(1 + aspect / snr).
    aspect = n_dims / dof
    excess = (energies / (dof * noise[:, None]) - 1 - aspect).clip(0)
    snr = np.where(excess**2 > 4 * aspect, excess + np.sqrt(np.abs(excess**2 - 4 * aspect)), 0) / 2
    gains = 0.5 * (dof * (snr - np.log1p(snr)) - n_dims * np.log1p(snr / aspect))
    # The prior's price for one more factor, and the price of learning its scale.
    gains += min(np.log(hyper.a / hyper.b), 0) - 0.5 * np.log1p(min(dof, n_dims))
    evidence = gains.clip(0).sum(1) - 0.5 * (dof * n_dims * np.log(2 * np.pi * noise) + total / noise)
    best = evidence.argmax()
    return snr[best, gains[best] > 0] * noise[best], noise[best], evidence[best]


def _log_mean_evidence(mean: np.ndarray, size: int, noise_variance: float, hyper: Hyper) -> float:
    """The sample mean's share of the evidence, with μ integrated out."""
    variance = 1 / hyper.tau0 + noise_variance / size
    return -0.5 * (len(mean) * np.log(2 * np.pi * variance * size) + mean @ mean / variance)


def _log_noise_cost(noise_variance: float, n_values: int, hyper: Hyper) -> float:
    """Laplace's price for learning log α: its prior density times its posterior width."""
    rate = hyper.h / noise_variance
    return hyper.g * np.log(rate) - rate - gammaln(hyper.g) + 0.5 * np.log(4 * np.pi / n_values)


@dataclass(frozen=True)
class ClusterFitter:
    """Fits clusters to rows of the centred points x, (n, N)."""

    x: np.ndarray
    hyper: Hyper
    max_rank: int

    def __call__(self, rows: np.ndarray, rng: np.random.Generator) -> Cluster:
        cluster = self._fit(rows, self.x[rows], rng)
        spread = np.vdot(cluster.loadings, cluster.loadings) / cluster.noise_variance
        if self.x.dtype == np.float32 and spread * np.finfo(np.float32).eps > _MAX_ROUNDING_NATS:
            return self._fit(rows, self.x[rows].astype(np.float64), rng)
        return cluster

    def _fit(self, rows: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Cluster:
        """y is a copy of the rows, and is centred in place."""
        size, n_dims = y.shape
        mean = y.mean(0, dtype=np.float64)
        y -= mean.astype(y.dtype)
        total, dof = np.einsum("ij,ij->i", y, y).sum(dtype=np.float64), max(size - 1, 1)
        widest = min(self.max_rank, dof - 1, n_dims - 1)
        width = min(_FIRST_WIDTH, widest)
        while True:
            variances, axes = principal_axes(y, width, rng)
            energies = size * variances.astype(np.float64)
            signal, noise, evidence = _explain_scatter(energies, total, dof, n_dims, self.hyper)
            if len(signal) < width or width == widest:
                break
            width = min(2 * width, widest)
        evidence += _log_mean_evidence(mean, size, noise, self.hyper)
        evidence += _log_noise_cost(noise, dof * n_dims, self.hyper)
        evidence += np.log(self.hyper.c / self.hyper.d) + gammaln(size)  # the Dirichlet process's ηΓ(m)
        return Cluster(rows, mean, axes[:, : len(signal)] * np.sqrt(signal), noise, evidence)
