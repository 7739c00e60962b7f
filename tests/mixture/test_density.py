import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from rfgrn.mixture.density import Terms, log_joint, squared_distances
from rfgrn.mixture.start import local_pca, partition
from rfgrn.mixture.subspaces import latent_coordinates, project


@pytest.fixture(params=[(0, 0), (0, 4)], ids=["rank 0", "mixed ranks"])
def case(plant, request):
    mixture, x, _ = plant(60, n_dims=7, ranks=request.param, separation=2)
    return mixture, x


def covariances(mixture):
    noise = mixture.noise_variances[:, None, None] * np.eye(mixture.means.shape[1])
    return mixture.loadings @ mixture.loadings.mT + noise


def test_density_equals_dense_gaussians(case):
    mixture, x = case
    parts = zip(mixture.weights, mixture.means, covariances(mixture) + 0.5 * np.eye(7), strict=True)
    expected = np.log(sum(w * multivariate_normal(mean, c).pdf(x) for w, mean, c in parts))
    np.testing.assert_allclose(mixture.widened(0.5).log_density(x), expected)


def test_distances_equal_scipys_mahalanobis(case):
    mixture, x = case
    parts = zip(mixture.means, np.linalg.inv(covariances(mixture)), strict=True)
    expected = np.hstack([cdist(x, [mean], "mahalanobis", VI=inverse) for mean, inverse in parts])
    np.testing.assert_allclose(squared_distances(x, mixture.terms), expected**2)


def test_torch_scores_as_numpy_does(case):
    mixture, x = case
    terms = Terms(*map(torch.asarray, mixture.terms))
    np.testing.assert_allclose(log_joint(torch.asarray(x), terms), log_joint(x, mixture.terms))


def test_samples_have_each_components_moments(case):
    mixture, _ = case
    x, labels = mixture.sample(100_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(labels) / len(x), mixture.weights, atol=0.01)
    for t, covariance in enumerate(covariances(mixture)):
        np.testing.assert_allclose(x[labels == t].mean(0), mixture.means[t], atol=0.05)
        np.testing.assert_allclose(np.cov(x[labels == t].T), covariance, atol=0.1)


def test_latent_coordinates_are_the_gaussian_conditional_mean(case):
    mixture, x = case
    labels = np.arange(len(x)) % 5
    whitened = np.linalg.solve(covariances(mixture)[labels], (x - mixture.means[labels])[..., None])
    expected = (mixture.loadings[labels].mT @ whitened)[..., 0]
    np.testing.assert_allclose(latent_coordinates(mixture, x, labels), expected, atol=1e-12)


def test_projection_is_the_best_least_squares_fit(case):
    mixture, x = case
    parts = zip(mixture.means, mixture.loadings, strict=True)
    fits = np.array([mean + (a @ np.linalg.lstsq(a, (x - mean).T)[0]).T for mean, a in parts])
    nearest = np.linalg.norm(fits - x, axis=2).argmin(0)
    np.testing.assert_allclose(project(mixture, x), fits[nearest, np.arange(len(x))], atol=1e-12)


def test_the_start_recovers_separated_clusters(plant):
    truth, x, held_out = plant(3000, ranks=(2, 2), separation=10)
    rng = np.random.default_rng(0)
    start = local_pca(x, partition(x, 8, rng), rank=2, min_noise_variance=1e-6, rng=rng)
    assert start.log_density(held_out).mean() > truth.log_density(held_out).mean() - 0.3


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import rfgrn.mixture.density", {"sklearn", "numba", "torch"}),
        ("import rfgrn; rfgrn.BNPMFA().fit([[0.0], [1.0]])", {"numba", "torch"}),
    ],
)
def test_heavy_libraries_are_not_loaded(code, heavy):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert not heavy & set(subprocess.check_output(command, text=True).split())
