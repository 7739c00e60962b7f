import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from rfgrn.grn.densities import mean_variance
from rfgrn.grn.head import ClassDensities
from rfgrn.mixture.density import Mixture


def random_mixture(rng, components, rank, noise):
    weights, means = rng.dirichlet(np.ones(components)), rng.normal(size=(components, 5))
    return Mixture(weights, means, rng.normal(size=(components, 5, rank)), np.full(components, noise))


def dense_log_density(mixture, x):
    parts = zip(mixture.weights, mixture.means, mixture.loadings, mixture.noise_variances, strict=True)
    return logsumexp(
        [np.log(w) + multivariate_normal(m, f @ f.T + v * np.eye(5)).logpdf(x) for w, m, f, v in parts], 0
    )


@pytest.mark.parametrize("noise", [0.5, 1e-6])
def test_head_matches_dense_gaussians_whatever_each_class_has(noise):
    rng = np.random.default_rng(0)
    mixtures = [random_mixture(rng, components, rank, noise) for components, rank in [(3, 2), (1, 0), (2, 4)]]
    x = (rng.normal(size=(20, 4)) @ mixtures[2].loadings[0].T + mixtures[2].means[0]).astype(np.float32)
    expected = np.stack([dense_log_density(mixture, x) for mixture in mixtures], 1)
    np.testing.assert_allclose(ClassDensities(mixtures)(torch.tensor(x)), expected, rtol=1e-5, atol=1e-3)


def test_mean_variance_matches_samples():
    rng = np.random.default_rng(0)
    mixtures = [random_mixture(rng, 1, 2, 0.3) for _ in range(3)]
    samples = [
        rng.multivariate_normal(m.means[0], m.loadings[0] @ m.loadings[0].T + 0.3 * np.eye(5), 20_000)
        for m in mixtures
    ]
    assert mean_variance(mixtures) == pytest.approx(np.concatenate(samples).var(0).mean(), rel=0.02)
