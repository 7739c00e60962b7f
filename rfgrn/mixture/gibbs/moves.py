"""Merges and splits: the large steps that single-point Gibbs updates almost never take.

They are greedy, not reversible, so they belong to burn-in alone.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from rfgrn.mixture.density import Mixture, log_joint, stacked_loadings
from rfgrn.mixture.gibbs.conditionals import Hyper
from rfgrn.mixture.start import partition, principal_axes
from rfgrn.threads import Map

_FIRST_WIDTH = 16  # axes to look for at first; doubled for as long as all of them prove to be factors
_MAX_ROUNDING_NATS = 0.003  # of the evidence, per point, before a float32 fit is redone in float64

_MIN_POINTS = 3  # smaller clusters only memorise their points; those rejoin the others at the next sweep
_NEIGHBOURS = 2  # merges tried for each cluster
_PROBE_POINTS = 16  # of a cluster, scored under the others to find its neighbours
_REFINEMENTS = 3  # of a split, by reassigning its points and refitting
_OUTLIER_LEVERAGE_RATIO = 4  # to the average, so that a cluster with few points a factor keeps them


# Sets of points, each with its best single factor analyzer and an estimate of the evidence for it.
#
# Burn-in compares partitions by this evidence. Kept sweeps never use it.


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
    # The prior's penalty for one more factor, and that for learning its scale.
    gains += min(np.log(hyper.a / hyper.b), 0) - 0.5 * np.log1p(min(dof, n_dims))
    evidence = gains.clip(0).sum(1) - 0.5 * (dof * n_dims * np.log(2 * np.pi * noise) + total / noise)
    best = evidence.argmax()
    return snr[best, gains[best] > 0] * noise[best], noise[best], evidence[best]


def _log_mean_evidence(mean: np.ndarray, size: int, noise_variance: float, hyper: Hyper) -> float:
    """The sample mean's share of the evidence, with μ integrated out."""
    variance = 1 / hyper.tau0 + noise_variance / size
    return -0.5 * (len(mean) * np.log(2 * np.pi * variance * size) + mean @ mean / variance)


def _log_noise_cost(noise_variance: float, n_values: int, hyper: Hyper) -> float:
    """The Laplace approximation's Occam factor for log α: its prior density times its posterior width."""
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


def _log_joint(x: np.ndarray, clusters: list[Cluster]) -> np.ndarray:
    return log_joint(x, as_mixture(clusters).terms)


def _pair_evidence(x: np.ndarray, pair: list[Cluster]) -> float:
    """The evidence for two clusters, summed over their labels so that overlap is not held against them."""
    joint = _log_joint(x[np.concatenate([cluster.rows for cluster in pair])], pair)
    first = len(pair[0].rows)
    overlap = np.logaddexp(*joint.T).sum() - joint[:first, 0].sum() - joint[first:, 1].sum()
    return pair[0].log_evidence + pair[1].log_evidence + overlap


def _neighbours(x: np.ndarray, clusters: list[Cluster], rng: np.random.Generator) -> list[tuple[int, int]]:
    """Pairs in which one cluster explains the other's points better than the rest do."""
    probes = np.concatenate([rng.choice(cluster.rows, _PROBE_POINTS) for cluster in clusters])
    affinity = _log_joint(x[probes], clusters).reshape(len(clusters), _PROBE_POINTS, -1).mean(1)
    np.fill_diagonal(affinity, -np.inf)
    nearest = np.argsort(-affinity)[:, :_NEIGHBOURS]
    return sorted({(min(a, b), max(a, b)) for a, row in enumerate(nearest) for b in row if a != b})


def _try_merge(fit: ClusterFitter, pair: list[Cluster], rng: np.random.Generator) -> tuple[float, Cluster]:
    """The gain in log evidence from merging a pair, and their union."""
    union = fit(np.concatenate([cluster.rows for cluster in pair]), rng)
    if union.log_evidence < pair[0].log_evidence + pair[1].log_evidence:
        return -np.inf, union  # their overlap could only add to the pair's lead
    return union.log_evidence - _pair_evidence(fit.x, pair), union


def _merge(
    fit: ClusterFitter, clusters: list[Cluster], rng: np.random.Generator, map_tasks: Map
) -> list[Cluster]:
    """Merge neighbours, best gain first, until no merge gains."""
    settled = 0  # clusters before this index have been tried against each other
    while settled < len(clusters):
        pairs = [(a, b) for a, b in _neighbours(fit.x, clusters, rng) if b >= settled]
        candidates = [[clusters[a], clusters[b]] for a, b in pairs]
        trials = map_tasks(partial(_try_merge, fit), candidates, rng.spawn(len(pairs)))
        unions, used = [], set[int]()
        for (gain, union), pair in sorted(zip(trials, pairs, strict=True), key=lambda trial: -trial[0][0]):
            if gain > 0 and used.isdisjoint(pair):
                unions.append(union)
                used.update(pair)
        untouched = [cluster for t, cluster in enumerate(clusters) if t not in used]
        clusters, settled = untouched + unions, len(untouched)
    return clusters


def _cuts(y: np.ndarray, cluster: Cluster, rng: np.random.Generator) -> list[np.ndarray]:
    """Rough ways to halve a cluster's centred points y: by position, by subspace and by noise level."""
    scores = y @ principal_axes(y, max(cluster.loadings.shape[1], 1), rng)[1]
    residuals = np.einsum("ij,ij->i", y, y) - np.einsum("ij,ij->i", scores, scores)
    # Points of one subspace have large inner products of either sign, so their squares cluster.
    lengths = np.linalg.norm(scores, axis=1, keepdims=True)
    rays = scores / np.where(lengths > 0, lengths, 1)
    alignment = (rays @ rays[rng.choice(len(y), _PROBE_POINTS)].T) ** 2
    alignment -= alignment.mean(0)
    subspace = alignment @ principal_axes(alignment, 1, rng)[1][:, 0]
    return [partition(y, 2, rng) == 0, subspace > 0, residuals > np.median(residuals)]


def _try_split(fit: ClusterFitter, cluster: Cluster, rng: np.random.Generator) -> tuple[float, list[Cluster]]:
    """The gain in log evidence from the best split found, and its halves."""

    def halves(sides: list[np.ndarray]) -> list[list[Cluster]]:
        viable = [side for side in sides if _MIN_POINTS <= side.sum() <= len(side) - _MIN_POINTS]
        return [[fit(cluster.rows[side], rng), fit(cluster.rows[~side], rng)] for side in viable]

    x = fit.x[cluster.rows]
    pairs = halves(_cuts(x - cluster.mean.astype(x.dtype), cluster, rng))
    best: tuple[float, list[Cluster]] = -np.inf, []
    for _ in range(_REFINEMENTS + 1):
        trials = [(_pair_evidence(fit.x, pair) - cluster.log_evidence, pair) for pair in pairs]
        leader = max(trials, key=lambda trial: trial[0], default=best)
        if leader[0] <= best[0]:
            break
        best = leader
        pairs = halves([_log_joint(x, best[1]).argmax(1) == 0])
    return best


def _split(
    fit: ClusterFitter, clusters: list[Cluster], room: int, rng: np.random.Generator, map_tasks: Map
) -> list[Cluster]:
    """Split clusters and then their halves, best gain first, until no split gains or `room` is full."""
    settled: list[Cluster] = []
    while clusters and (spare := room - len(settled) - len(clusters)):
        trials = map_tasks(partial(_try_split, fit), clusters, rng.spawn(len(clusters)))
        ranked = sorted(zip(trials, clusters, strict=True), key=lambda trial: -trial[0][0])
        clusters = []
        for place, ((gain, halves), cluster) in enumerate(ranked):
            if gain > 0 and place < spare:
                clusters += halves
            else:
                settled.append(cluster)
    return settled + clusters


def _drop_outliers(fit: ClusterFitter, cluster: Cluster, rng: np.random.Generator) -> Cluster:
    """Refit without the points that have a factor to themselves, which would hold them there for good."""
    size, rank = len(cluster.rows), cluster.loadings.shape[1]
    energies = (fit.x[cluster.rows] @ cluster.loadings - cluster.mean @ cluster.loadings) ** 2
    leverage = (energies / energies.sum(0)).sum(1)  # near 1 for such a point, and rank / size on average
    outliers = leverage > max(0.5, _OUTLIER_LEVERAGE_RATIO * rank / size)
    return fit(cluster.rows[~outliers], rng) if outliers.any() else cluster


def regroup(
    fit: ClusterFitter, labels: np.ndarray, max_clusters: int, rng: np.random.Generator, map_tasks: Map = map
) -> tuple[list[Cluster], bool]:
    """Improve a partition, given as labels (n,), by merges, then splits, then dropping outliers.

    Returns the clusters, largest first, and whether any merge or split was made.
    """
    counts = np.bincount(labels)
    groups = [np.flatnonzero(labels == t) for t in np.flatnonzero(counts >= _MIN_POINTS)]
    groups = groups or [np.arange(len(labels))]
    clusters = list(map_tasks(fit, groups, rng.spawn(len(groups))))
    clusters = _split(fit, _merge(fit, clusters, rng, map_tasks), max_clusters, rng, map_tasks)
    moved = sorted(len(cluster.rows) for cluster in clusters) != sorted(map(len, groups))
    clusters = list(map_tasks(partial(_drop_outliers, fit), clusters, rng.spawn(len(clusters))))
    return sorted(clusters, key=lambda cluster: -len(cluster.rows)), moved
