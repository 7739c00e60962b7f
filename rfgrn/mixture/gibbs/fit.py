"""The whole fit: start, burn-in with merges and splits, then exact sweeps pooled into a density."""

import numpy as np

from rfgrn.mixture.density import Mixture, stacked_loadings
from rfgrn.mixture.gibbs.chain import Chain, Members, draw_prior, draw_weights
from rfgrn.mixture.gibbs.conditionals import Hyper, State
from rfgrn.mixture.gibbs.moves import Cluster, ClusterFitter, regroup
from rfgrn.mixture.prior import Prior
from rfgrn.mixture.start import partition
from rfgrn.threads import MIN_THREADED_VALUES, thread_map

_MIN_MEAN_MEMBERS = 2  # one point says nothing of a component's spread, so it counts as empty

_POINTS_PER_START_CLUSTER = 20
_REGROUP_AT = (0.05, 0.15, 0.3, 0.5)  # shares of burn-in; the rest lets the chain forget the moves
_SPARE_COMPONENTS = 5
_SPARE_FACTORS = 8


# The predictive density (the GRN paper's eq. 6), pooled over the kept sweeps.


class _Component:
    """One component's running sums. A sweep counts once for each member it had."""

    def __init__(self, max_rank: int, n_dims: int) -> None:
        self.size = self.weight = self.noise_variance = 0.0
        self.mean = np.zeros(n_dims)
        self.loadings = np.zeros((max_rank, n_dims))
        self.w = np.zeros(max_rank)
        self.ww_excess = np.zeros((max_rank, max_rank))  # Σ(wwᵀ − I): a factor that is off adds nothing

    def add(self, state: State, t: int, members: Members) -> None:
        statistics, size = members.statistics, members.statistics.size
        on = state.active[t, members.tracked]
        factors = members.tracked[on]
        loadings = state.scales[t, factors, None] * state.directions[t, factors]
        # The likelihood ignores the factors' order, sign and rotation, so these drift, and a plain
        # average would shrink L. Rotate each draw onto the sum so far (orthogonal Procrustes).
        left, _, right = np.linalg.svd(self.loadings @ loadings.T, full_matrices=False)
        rotation = left @ right
        self.size += size
        self.weight += np.exp(state.log_weights[t])
        self.noise_variance += size / state.noise_precisions[t]
        self.mean += size * state.means[t]
        self.loadings += (size * rotation) @ loadings
        self.w += rotation @ statistics.w[on]
        self.ww_excess += rotation @ (statistics.ww[on][:, on] - size * np.eye(len(factors))) @ rotation.T

    def gaussian(self, n_sweeps: int) -> tuple[np.ndarray, np.ndarray, float]:
        """μ + Lξ, (N,); a root of LΛLᵀ, (N, k); and the noise variance."""
        loadings, xi = self.loadings.T / self.size, self.w / self.size
        spread, axes = np.linalg.eigh(np.eye(len(xi)) + self.ww_excess / self.size - np.outer(xi, xi))
        directions, scales, _ = np.linalg.svd(loadings @ axes * np.sqrt(spread.clip(0)), full_matrices=False)
        n_dims, noise_variance, m = len(loadings), self.noise_variance / self.size, self.size / n_sweeps
        # Two kinds of factor say nothing of new points, and join the noise: those too faint for m points
        # to tell from it, and the (m − 1)th, which would pass through them all and leave no noise.
        resolved = scales**2 > noise_variance * np.sqrt(n_dims / m)
        resolved[max(round(m) - 2, 0) :] = False
        noise_variance += (scales[~resolved] ** 2).sum() / n_dims
        return self.mean / self.size + loadings @ xi, (directions * scales)[:, resolved], noise_variance


class Predictive:
    """p(x) = Σ_t λ_t N(x; μ_t + L_t ξ_t, L_t Λ_t L_tᵀ + I/α_t) for states of shape (T, K, N).

    ξ and Λ are the mean and covariance of the members' w; the rest are posterior means.
    """

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self._components = [_Component(*shape[1:]) for _ in range(shape[0])]
        self._n_sweeps = 0

    def add(self, state: State, members: list[Members]) -> None:
        """Take in a sweep: the state after it, and what it returned."""
        self._n_sweeps += 1
        for t, component in enumerate(self._components):
            if members[t].statistics.size:
                component.add(state, t, members[t])

    def mixture(self) -> Mixture:
        """The density so far, without its empty components, largest first."""
        largest, *others = sorted(self._components, key=lambda component: -component.size)
        kept = [largest, *(c for c in others if c.size >= _MIN_MEAN_MEMBERS * self._n_sweeps)]
        means, roots, noise_variances = zip(*(c.gaussian(self._n_sweeps) for c in kept), strict=True)
        weights = np.array([component.weight for component in kept])
        return Mixture(
            weights=weights / weights.sum(),
            means=np.array(means),
            loadings=stacked_loadings(roots),
            noise_variances=np.array(noise_variances),
        )


def _state_from(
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
                state = _state_from(clusters, max_components, max_rank, hyper, rng)
                chain, predictive = Chain(x, state, hyper, rng, map_tasks), Predictive(state.directions.shape)
            members = chain.sweep()
            labels, log_likelihoods[sweep] = chain.assignment.labels, chain.log_likelihood
            if sweep >= n_burn_in:
                predictive.add(state, members)
        return predictive.mixture(), log_likelihoods
