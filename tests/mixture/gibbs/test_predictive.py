import numpy as np
from scipy import stats

from rfgrn.mixture.gibbs.chain import Members, draw_prior
from rfgrn.mixture.gibbs.conditionals import Statistics
from rfgrn.mixture.gibbs.fit import Predictive

T, K, N, M = 2, 4, 6, 500


def members(tracked, w):
    """Only the sums of w matter to the predictive density."""
    unused = np.zeros((len(tracked), N))
    return Members(tracked, Statistics(float(len(w)), 0.0, np.zeros(N), w.sum(0), w.T @ w, unused))


def test_density_is_equation_6_however_the_factors_drift(hyper, rng):
    state = draw_prior((T, K, N), hyper, rng)
    loadings = 2 * rng.standard_normal((2, N))
    w = rng.standard_normal((M, 2)) @ [[1.5, 0.4], [0, 0.7]] + [0.5, -1]
    predictive = Predictive((T, K, N))
    for _ in range(5):
        turn, slots = stats.ortho_group.rvs(2, random_state=rng), rng.choice(K, 2, replace=False)
        state.active[0] = np.isin(np.arange(K), slots)
        state.scales[0, slots], state.directions[0, slots] = 1, turn @ loadings
        predictive.add(state, [members(slots, w @ turn.T), members(slots, w[:0])])
    mixture = predictive.mixture()

    covariance = loadings.T @ np.cov(w.T, bias=True) @ loadings + np.eye(N) / state.noise_precisions[0]
    expected = stats.multivariate_normal(state.means[0] + w.mean(0) @ loadings, covariance)
    x = rng.standard_normal((20, N))
    np.testing.assert_allclose(mixture.log_density(x), expected.logpdf(x))
    assert mixture.ranks.tolist() == [2]
