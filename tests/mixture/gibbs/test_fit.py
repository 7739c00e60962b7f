from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rfgrn.mixture.gibbs import fit, fit_gibbs
from rfgrn.mixture.prior import Prior
from tools.planted import planted_mixture


def run(x, *, seed=0, **settings):
    settings = {"prior": Prior(), "max_components": 30, "max_rank": 20, "n_sweeps": 45} | settings
    return fit_gibbs(x, rng=np.random.default_rng(seed), **settings)


def standardised(x, *others):
    """x as the sampler expects it and the others in the same units, then the scale."""
    centre, scale = x.mean(0), np.sqrt(x.var(0).mean()) or 1.0
    return *((points - centre) / scale for points in (x, *others)), scale


@pytest.mark.parametrize("start_clusters", [1, 30])
@pytest.mark.parametrize("separation", [0.0, 1.0])
def test_planted_mixture_is_recovered_from_any_start(rng, monkeypatch, separation, start_clusters):
    partition = fit.partition
    monkeypatch.setattr(fit, "partition", lambda x, _, rng: partition(x, start_clusters, rng))
    truth = planted_mixture(rng, n_dims=32, n_components=5, ranks=(1, 5), separation=separation)
    held_out, _ = truth.sample(2000, rng)
    x, test, scale = standardised(truth.sample(2500, rng)[0], held_out)
    mixture, _ = run(x.astype(np.float32))
    assert sorted(mixture.ranks) == sorted(truth.ranks)
    # An efficient fit loses half a nat for each parameter, shared among the points.
    expected_loss = 32 * (truth.ranks + 1).sum() / (2 * len(x))
    loss = (truth.log_density(held_out) - mixture.log_density(test) + 32 * np.log(scale)).mean()
    assert 0 < loss < 1.5 * expected_loss


def test_a_stray_point_does_not_keep_a_factor_of_its_own(rng, monkeypatch):
    truth = planted_mixture(rng, n_dims=512, n_components=2, ranks=(2, 3))
    x, labels = replace(truth, noise_variances=np.array([0.1, 0.5])).sample(200, rng)
    labels[labels.argmax()] = 0  # a noisy point starts in the quiet component, where it fits even better
    monkeypatch.setattr(fit, "partition", lambda *_: labels)
    mixture, _ = run(standardised(x)[0], n_sweeps=15)
    assert sorted(mixture.ranks) == sorted(truth.ranks)


@pytest.mark.parametrize("n", [2, 3])
def test_a_few_points_are_not_interpolated(rng, n):
    mixture, _ = run(standardised(rng.standard_normal((n, 256)))[0], n_sweeps=200)
    assert mixture.noise_variances.min() > 0.3


def test_white_noise_is_one_component_without_factors(rng):
    mixture, _ = run(standardised(rng.standard_normal((600, 64)))[0])
    assert mixture.ranks.tolist() == [0]
    assert mixture.noise_variances[0] == pytest.approx(1, rel=0.02)


def test_components_that_differ_only_in_noise_level_are_told_apart(rng):
    x, scale = standardised(rng.standard_normal((1000, 32)) * np.repeat([1, 2], 500)[:, None])
    mixture, _ = run(x)
    assert sorted(mixture.noise_variances * scale**2) == pytest.approx([1, 4], rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_shifted_gaussians_need_a_few_components_with_one_dominant_factor(seed):
    """Chen et al. report 8 clusters of rank 2 to 3 and a log-likelihood near 6.5e5."""
    shifts = np.random.default_rng(seed).choice(1001, (900, 1), replace=False) / 1000
    x, scale = standardised(np.exp(-((np.linspace(0, 1, 128) - shifts) ** 2) / (2 * 0.09**2)))
    prior = Prior(min_noise_variance=1e-6 / scale**2)  # α is at most 1e6 in the pulses' own units
    mixture, trace = run(x, seed=seed, prior=prior, max_components=50, max_rank=50)
    variances = (mixture.loadings**2).sum(1)
    assert 5 <= len(mixture.weights) <= 10
    assert all(2 <= rank <= 6 for rank in mixture.ranks)
    assert (variances[:, 0] > 0.8 * variances.sum(1)).all()
    assert 6.2e5 < len(x) * (trace[-1] - 128 * np.log(scale)) < 6.7e5


def test_float32_agrees_with_float64_on_almost_noiseless_data(rng):
    plane = rng.standard_normal((600, 2)) @ rng.standard_normal((2, 64))
    x, scale = standardised(plane + 3e-3 * rng.standard_normal(plane.shape))
    (single, single_trace), (_, double_trace) = run(x.astype(np.float32)), run(x)
    assert single.ranks.tolist() == [2]
    assert single.noise_variances[0] == pytest.approx((3e-3 / scale) ** 2, rel=0.03)
    assert single_trace[-15:].mean() == pytest.approx(double_trace[-15:].mean(), abs=0.05)


def test_limits_are_kept(rng):
    x, _ = standardised(planted_mixture(rng, n_dims=16, n_components=6, ranks=(4, 5)).sample(900, rng)[0])
    mixture, _ = run(x, max_components=3, max_rank=2)
    assert mixture.ranks.tolist() == [2, 2, 2]


def test_result_is_the_same_at_any_thread_count(rng, monkeypatch):
    monkeypatch.setattr(fit, "MIN_THREADED_VALUES", 0)
    x, _ = standardised(planted_mixture(rng, n_dims=32, n_components=4, ranks=(1, 4)).sample(2500, rng)[0])
    fits = []
    for n_threads in 1, 3:
        with threadpool_limits(n_threads):
            before = threadpool_info()
            fits.append(run(x.astype(np.float32), n_sweeps=12))
            assert threadpool_info() == before
    (first, first_trace), (second, second_trace) = fits
    np.testing.assert_array_equal(first_trace, second_trace)
    np.testing.assert_array_equal(first.loadings, second.loadings)


def relu_features(rng):
    features = (rng.standard_normal((300, 4)) @ rng.standard_normal((4, 32))).clip(0)
    features[:, :8] = features[:50] = 0
    return features


AWKWARD = {
    "one point": lambda rng: rng.standard_normal((1, 256)),
    "two points": lambda rng: rng.standard_normal((2, 256)),
    "fewer points than dimensions": lambda rng: rng.standard_normal((12, 2048)),
    "one dimension": lambda rng: rng.standard_normal((100, 1)),
    "constant columns": lambda rng: np.hstack([rng.standard_normal((100, 3)), np.ones((100, 5))]),
    "identical rows": lambda rng: np.ones((50, 8)),
    "repeated rows": lambda rng: np.repeat(rng.standard_normal((3, 32)), 40, axis=0),
    "a far outlier": lambda rng: np.vstack([rng.standard_normal((200, 16)), np.full((1, 16), 1e4)]),
    "dead units": relu_features,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_gives_a_proper_density(rng, name, dtype):
    x = standardised(AWKWARD[name](rng))[0].astype(dtype)
    original = x.copy()
    mixture, trace = run(x, n_sweeps=30)
    assert np.isfinite(trace).all()
    assert np.isfinite(mixture.log_density(x + 1)).all()
    assert mixture.weights.sum() == pytest.approx(1)
    assert (mixture.noise_variances >= 0.999 * Prior().min_noise_variance).all()
    np.testing.assert_array_equal(x, original)


@pytest.mark.parametrize("n_sweeps", [1, 2, 3])
def test_the_smallest_settings_work(rng, n_sweeps):
    mixture, trace = run(rng.standard_normal((40, 5)), max_components=1, max_rank=1, n_sweeps=n_sweeps)
    assert trace.shape == (n_sweeps,)
    assert mixture.weights.tolist() == [1]


@pytest.mark.filterwarnings("error")
def test_the_papers_vague_priors_work(rng):
    truth = planted_mixture(rng, n_dims=32, n_components=3, ranks=(1, 4))
    vague = (1e-6, 1e-6)
    prior = Prior(concentration=vague, scale_precision=vague, noise_precision=vague, mean_precision=1e-6)
    mixture, _ = run(standardised(truth.sample(1200, rng)[0])[0], prior=prior)
    assert sorted(mixture.ranks) == sorted(truth.ranks)
