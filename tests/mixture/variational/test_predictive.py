"""The predictive Gaussian against what fresh points from the true one show."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from rfgrn.mixture.prior import Prior
from rfgrn.mixture.variational.predictive import as_mixture, predict
from rfgrn.mixture.variational.scatter import Scatter

SPECTRA = {
    "decaying": (150, 0.8 ** np.arange(32)),
    "spiked, with fewer points than dimensions": (80, np.append([90, 60, 40, 30], np.ones(196))),
    "flat, with two thin directions": (300, np.append(np.ones(30), [1e-3, 1e-3])),
}


def predictions(n, variances):
    """Ten samples, each with its prediction and that one's exact expected log density."""
    rng = np.random.default_rng(0)
    for _ in range(10):
        x = rng.normal(size=(n, len(variances))) * np.sqrt(variances)
        _, singular, axes = np.linalg.svd(x - x.mean(0), full_matrices=False)
        scatter = Scatter(n, x.mean(0), singular @ singular, singular[:-1] ** 2, axes[:-1].T)
        (prediction,) = predict([scatter], Prior(), 1)
        mixture = as_mixture([prediction])
        covariance = mixture.loadings[0] @ mixture.loadings[0].T + mixture.noise_variances * np.eye(
            x.shape[1]
        )
        yield x, prediction, expected_log_density(mixture.means[0], covariance, variances)


def expected_log_density(mean, covariance, variances):
    at_centre = multivariate_normal(mean, covariance).logpdf(np.zeros(len(mean)))
    return at_centre - np.linalg.inv(covariance).diagonal() @ variances / 2


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_the_evidence_foretells_the_held_out_score(spectrum):
    n, variances = SPECTRA[spectrum]
    errors, overfits = np.mean(
        [(p.evidence / n - truth, p.divergence / n) for _, p, truth in predictions(n, variances)], axis=0
    )
    assert abs(errors) < 0.2 * overfits


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_the_variances_are_nearly_the_best_for_the_samples_axes(spectrum):
    n, variances = SPECTRA[spectrum]
    for x, prediction, truth in predictions(n, variances):
        axes = np.linalg.eigh(np.cov(x.T)).eigenvectors
        oracle = axes * (variances @ axes**2) @ axes.T
        assert expected_log_density(x.mean(0), oracle, variances) - truth < 0.2 * prediction.divergence / n
