"""The whole fit: start, burn-in with merges and splits, then exact sweeps pooled into a density."""

import numpy as np

from rfgrn.mixture.density import Mixture
from rfgrn.mixture.gibbs.chain import Chain
from rfgrn.mixture.gibbs.clusters import Cluster, ClusterFitter
from rfgrn.mixture.gibbs.moves import regroup
from rfgrn.mixture.gibbs.parameters import draw_prior, draw_weights
from rfgrn.mixture.gibbs.predictive import Predictive
from rfgrn.mixture.gibbs.state import Hyper, State
from rfgrn.mixture.prior import Prior
from rfgrn.mixture.start import partition
from rfgrn.threads import MIN_THREADED_VALUES, thread_map

_POINTS_PER_START_CLUSTER = 20
_REGROUP_AT = (0.05, 0.15, 0.3, 0.5)  # shares of burn-in; the rest lets the chain forget the moves
_SPARE_COMPONENTS = 5
_SPARE_FACTORS = 8


def state_from(
    clusters: list[Cluster], max_components: int, max_rank: int, hyper: Hyper, rng: np.random.Generator
) -> State:
    """A state that begins with the clusters, and has spare components and factors drawn from the prior.

    The truncations T and K follow what the clusters need, so that generous limits cost nothing.
    """
    widest = max(cluster.loadings.shape[1] for cluster in clusters)
    n_dims = len(clusters[0].mean)
    n_components = min(max_components, len(clusters) + _SPARE_COMPONENTS)
    n_factors = min(max_rank, n_dims, widest + _SPARE_FACTORS)
    state = draw_prior((n_components, n_factors, n_dims), hyper, rng)
    counts = np.zeros(n_components)
    for t, cluster in enumerate(clusters):
        scales = np.linalg.norm(cluster.loadings, axis=0)
        rank = len(scales)
        state.directions[t, :rank] = (cluster.loadings / scales).T
        state.scales[t, :rank] = scales
        state.active[t] = np.arange(n_factors) < rank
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
        Upper limits, at least 1, on the count and the ranks that are inferred.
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
    hyper = Hyper.of(prior)
    fit_cluster = ClusterFitter(x, hyper, max_rank)
    n_burn_in = 2 * n_sweeps // 3
    regroupings = {0, *(int(share * n_burn_in) for share in _REGROUP_AT)}
    log_likelihoods = np.empty(n_sweeps)
    with thread_map(threaded=x.size >= MIN_THREADED_VALUES) as map_tasks:
        labels = partition(x, min(max_components, 1 + len(x) // _POINTS_PER_START_CLUSTER), rng)
        for sweep in range(n_sweeps):
            if sweep in regroupings:
                clusters, moved = regroup(fit_cluster, labels, max_components, rng, map_tasks)
                if sweep and not moved:
                    regroupings.clear()
                state = state_from(clusters, max_components, max_rank, hyper, rng)
                chain, predictive = Chain(x, state, hyper, rng, map_tasks), Predictive(state.directions.shape)
            members = chain.sweep()
            labels, log_likelihoods[sweep] = chain.assignment.labels, chain.log_likelihood
            if sweep >= n_burn_in:
                predictive.add(state, members)
        return predictive.mixture(), log_likelihoods
