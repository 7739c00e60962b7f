"""Merges and splits: the large steps that single-point Gibbs updates almost never take.

They are greedy, not reversible, so they belong to burn-in alone.
"""

from functools import partial

import numpy as np

from rfgrn.mixture.density import log_joint
from rfgrn.mixture.gibbs.clusters import Cluster, ClusterFitter, as_mixture
from rfgrn.mixture.start import partition, principal_axes
from rfgrn.threads import Map

_MIN_POINTS = 3  # smaller clusters only memorise their points; those rejoin the others at the next sweep
_NEIGHBOURS = 2  # merges tried for each cluster
_PROBE_POINTS = 16  # of a cluster, scored under the others to find its neighbours
_REFINEMENTS = 3  # of a split, by reassigning its points and refitting
_STRAY_LEVERAGE_RATIO = 4  # to the average, so that a cluster with few points a factor keeps them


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


def _evict_strays(fit: ClusterFitter, cluster: Cluster, rng: np.random.Generator) -> Cluster:
    """Refit without the points that have a factor to themselves, which would hold them there for good."""
    size, rank = len(cluster.rows), cluster.loadings.shape[1]
    energies = (fit.x[cluster.rows] @ cluster.loadings - cluster.mean @ cluster.loadings) ** 2
    leverage = (energies / energies.sum(0)).sum(1)  # near 1 for such a point, and rank / size on average
    strays = leverage > max(0.5, _STRAY_LEVERAGE_RATIO * rank / size)
    return fit(cluster.rows[~strays], rng) if strays.any() else cluster


def regroup(
    fit: ClusterFitter, labels: np.ndarray, max_clusters: int, rng: np.random.Generator, map_tasks: Map = map
) -> tuple[list[Cluster], bool]:
    """Improve a partition, given as labels (n,), by merges, then splits, then evictions.

    Returns the clusters, largest first, and whether any merge or split was made.
    """
    counts = np.bincount(labels)
    groups = [np.flatnonzero(labels == t) for t in np.flatnonzero(counts >= _MIN_POINTS)]
    groups = groups or [np.arange(len(labels))]
    clusters = list(map_tasks(fit, groups, rng.spawn(len(groups))))
    clusters = _split(fit, _merge(fit, clusters, rng, map_tasks), max_clusters, rng, map_tasks)
    moved = sorted(len(cluster.rows) for cluster in clusters) != sorted(map(len, groups))
    clusters = list(map_tasks(partial(_evict_strays, fit), clusters, rng.spawn(len(clusters))))
    return sorted(clusters, key=lambda cluster: -len(cluster.rows)), moved
