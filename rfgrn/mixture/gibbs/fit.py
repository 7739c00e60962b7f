"""The whole fit: start, burn-in with merges and splits, then exact sweeps pooled into a density."""

import numpy as np

from rfgrn.mixture.density import Mixture
from rfgrn.mixture.gibbs.chain import Chain
from rfgrn.mixture.gibbs.clusters import Cluster, ClusterFitter
from rfgrn.mixture.gibbs.moves import regroup
from rfgrn.mixture.gibbs.parameters import draw_prior, draw_weights
from rfgrn.mixture.gibbs.predictive import Predictive
from rfgrn.mixture.gibbs.state import Hyper, State
from rfgrn.mixture.gibbs.threads import task_map
from rfgrn.mixture.prior import Prior
from rfgrn.mixture.start import partition

_POINTS_PER_START_CLUSTER = 20
_REGROUP_AT = (0.05, 0.15, 0.3, 0.5)  # shares of burn-in; the rest lets the chain forget the moves


def state_from(
    clusters: list[Cluster], shape: tuple[int, int, int], hyper: Hyper, rng: np.random.Generator
) -> State:
    """A state of shape (T, K, N) that begins with the clusters; all else comes from the prior."""
    state = draw_prior(shape, hyper, rng)
    counts = np.zeros(shape[0])
    for t, cluster in enumerate(clusters):
        scales = np.linalg.norm(cluster.loadings, axis=0)
        rank = len(scales)
        state.directions[t, :rank] = (cluster.loadings / scales).T
        state.scales[t, :rank] = scales
        state.active[t] = np.arange(shape[1]) < rank
        state.scale_precisions[t, :rank] = scales**-2
        state.means[t] = cluster.mean
        state.noise_precisions[t] = 1 / cluster.noise_variance
        counts[t] = len(cluster.rows)
    draw_weights(state, counts, hyper, rng)
    return state


def fit_gibbs(
    x: np.ndarray,
    *,
    prior: Prior,
    max_components: int,
    max_rank: int,
    n_sweeps: int,
    rng: np.random.Generator,
) -> tuple[Mixture, np.ndarray]:
    """Sample the BNP-MFA posterior and return its predictive density.

    Parameters
    ----------
    x : ndarray of shape (n, N), float32 or float64
        Finite, centred and of unit mean variance, as `prior` assumes.
    max_components, max_rank : int
        The truncations T and K, at least 1. The count and the ranks are inferred below them.
    n_sweeps : int
        In all, at least 1. The last third is kept.

    Returns
    -------
    mixture : Mixture
        Without empty components, largest first.
    log_likelihoods : ndarray of shape (n_sweeps,)
        Per point, after each sweep.
    """
    x = np.ascontiguousarray(x)
    n, n_dims = x.shape
    shape = n_components, max_rank, _ = min(max_components, n), min(max_rank, n_dims), n_dims
    hyper = Hyper.of(prior, max_rank)
    fit_cluster = ClusterFitter(x, hyper, max_rank)
    n_burn_in = 2 * n_sweeps // 3
    regroupings = {0, *(int(share * n_burn_in) for share in _REGROUP_AT)}
    predictive = Predictive(shape)
    log_likelihoods = np.empty(n_sweeps)
    with task_map(x.size) as map_tasks:
        labels = partition(x, min(n_components, 1 + n // _POINTS_PER_START_CLUSTER), rng)
        for sweep in range(n_sweeps):
            if sweep in regroupings:
                clusters = regroup(fit_cluster, labels, n_components, rng, map_tasks)
                chain = Chain(x, state_from(clusters, shape, hyper, rng), hyper, rng, map_tasks)
            members = chain.sweep()
            labels, log_likelihoods[sweep] = chain.assignment.labels, chain.log_likelihood
            if sweep >= n_burn_in:
                predictive.add(chain.state, members)
        return predictive.mixture(), log_likelihoods
