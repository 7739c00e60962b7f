"""Each conditional against the model's joint density, written out here with SciPy."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from rfgrn.mixture.gibbs import conditionals
from rfgrn.mixture.gibbs.chain import Chain, capped_gamma, draw_prior
from rfgrn.mixture.gibbs.conditionals import Hyper, Statistics

M, N, K = 6, 4, 3


def gamma(shape, rate):
    return stats.gamma(shape, scale=1 / rate)


def normal(mean, precision):
    return stats.norm(mean, precision**-0.5)


@dataclass(frozen=True)
class Component:
    hyper: Hyper
    x: np.ndarray
    w: np.ndarray
    directions: np.ndarray
    delta: np.ndarray
    z: np.ndarray
    tau: np.ndarray
    mu: np.ndarray
    alpha: float

    @property
    def s(self):
        return self.delta * self.z

    @property
    def loadings(self):
        return self.s[:, None] * self.directions

    @property
    def statistics(self):
        x, w = self.x, self.w
        return Statistics(float(M), (x**2).sum(), x.sum(0), w.sum(0), w.T @ w, w.T @ x)

    @property
    def cross(self):
        return conditionals.residual_cross(self.statistics, self.mu)

    def log_joint(self):
        p = self.hyper
        return (
            normal(self.w @ self.loadings + self.mu, self.alpha).logpdf(self.x).sum()
            + stats.norm.logpdf(self.w).sum()
            + normal(0, N).logpdf(self.directions).sum()
            + normal(0, self.tau).logpdf(self.delta).sum()
            + stats.betabinom(1, p.a / K, p.b * (K - 1) / K).logpmf(self.z).sum()
            + gamma(p.e, p.f).logpdf(self.tau).sum()
            + normal(0, p.tau0).logpdf(self.mu).sum()
            + gamma(p.g, p.h).logpdf(self.alpha)
        )


@pytest.fixture
def model(hyper, rng):
    x, w, directions, delta = (rng.standard_normal(shape) for shape in [(M, N), (M, K), (K, N), K])
    z = np.array([1, 1, 0])
    return Component(hyper, x, w, directions, delta, z, rng.gamma(2, size=K), rng.standard_normal(N), 0.7)


def assert_proportional(model, name, values, log_conditional):
    """log joint − log conditional must not depend on the variable."""
    gaps = [replace(model, **{name: value}).log_joint() - log_conditional(value) for value in values]
    assert np.ptp(gaps) < 1e-9


def whitened_log_density(value, root, u):
    """Of value = rootᵀ(u + ε), up to a constant."""
    return stats.norm.logpdf(np.linalg.solve(root.T, value) - u).sum()


def test_latents_match_the_joint(model, rng):
    root, basis, _ = conditionals.latent(model.loadings, model.alpha)
    u = model.alpha * basis @ (model.x - model.mu).T
    assert_proportional(model, "w", rng.normal(size=(4, M, K)), lambda w: whitened_log_density(w.T, root, u))


@pytest.mark.parametrize("j", range(K))
def test_switch_and_scale_match_the_joint(model, rng, j):
    overlap = (model.directions @ model.directions.T * model.statistics.ww)[j]
    odds, fit = conditionals.factor_prior_odds(model.hyper, K), model.directions[j] @ model.cross[j]
    log_odds, *slab = conditionals.factor(odds, model.tau[j], model.alpha, j, model.s, fit, overlap)
    gaps, here = [], np.arange(K) == j
    for z, delta in zip([0, 0, 1, 1], rng.standard_normal(4), strict=True):
        changed = replace(model, z=np.where(here, z, model.z), delta=np.where(here, delta, model.delta))
        scale = normal(*slab) if z else normal(0, model.tau[j])
        gaps.append(changed.log_joint() - z * log_odds - scale.logpdf(delta))
    assert np.ptp(gaps) < 1e-9


def test_scale_precisions_match_the_joint(model, rng):
    shape, rate = np.transpose([conditionals.scale_precision(model.hyper, delta) for delta in model.delta])
    assert_proportional(model, "tau", rng.gamma(2, size=(4, K)), lambda t: gamma(shape, rate).logpdf(t).sum())


def test_directions_match_the_joint(model, rng):
    root, u = conditionals.directions(model.alpha, model.s, model.statistics.ww, model.cross)
    values = rng.standard_normal((4, K, N))
    assert_proportional(model, "directions", values, lambda a: whitened_log_density(a, root, u))


def test_mean_matches_the_joint(model, rng):
    conditional = normal(*conditionals.mean(model.hyper, model.alpha, model.loadings, model.statistics))
    assert_proportional(model, "mu", rng.standard_normal((4, N)), lambda mu: conditional.logpdf(mu).sum())


def test_noise_precision_matches_the_joint(model, rng):
    shape, rate = conditionals.noise_precision(model.hyper, model.mu, model.loadings, model.statistics)
    assert_proportional(model, "alpha", rng.gamma(2, size=4), gamma(shape, rate).logpdf)


def test_sticks_and_concentration_match_the_joint(hyper, rng):
    counts = np.array([3, 0, 5, 2])

    def log_joint(v, eta):
        weights = np.append(v, 1) * np.append(1, np.cumprod(1 - v))
        prior = stats.beta(1, eta).logpdf(v).sum() + gamma(hyper.c, hyper.d).logpdf(eta)
        return counts @ np.log(weights) + prior

    sticks, etas = rng.random((4, 3)), rng.gamma(2, size=4)
    given_eta = stats.beta(*conditionals.sticks(etas[0], counts))
    given_sticks = gamma(*conditionals.concentration(hyper, np.log1p(-sticks[0])))
    assert np.ptp([log_joint(v, etas[0]) - given_eta.logpdf(v).sum() for v in sticks]) < 1e-9
    assert np.ptp([log_joint(sticks[0], eta) - given_sticks.logpdf(eta) for eta in etas]) < 1e-9


def test_labels_follow_the_dense_gaussians(hyper, rng):
    state = draw_prior((3, K, N), hyper, rng)
    point, n = rng.standard_normal(N) / 2, 20_500
    joint = state.log_weights.copy()
    for t, alpha in enumerate(state.noise_precisions):
        covariance = state.loadings(t).T @ state.loadings(t) + np.eye(N) / alpha
        joint[t] += stats.multivariate_normal(state.means[t], covariance).logpdf(point)
    assignment = Chain(np.tile(point, (n, 1)), state, hyper, rng).assignment
    np.testing.assert_allclose(assignment.log_density, logsumexp(joint))
    expected = n * np.exp(joint - logsumexp(joint))
    assert stats.chisquare(np.bincount(assignment.labels, minlength=3), expected).pvalue > 1e-3


@pytest.mark.parametrize(("shape", "rate"), [(5, 10), (5, 4), (5, 2), (0.5, 1e-9), (400, 100)])
def test_capped_gamma_is_the_truncated_distribution(rng, shape, rate):
    draws = [capped_gamma(float(shape), float(rate), 1.0, rng) for _ in range(2000)]
    assert stats.kstest(draws, lambda a: gamma(shape, rate).cdf(a) / gamma(shape, rate).cdf(1)).pvalue > 1e-3
