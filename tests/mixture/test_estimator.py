import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from rfgrn import BNPMFA, InputError
from rfgrn.mixture.prior import Prior

X = np.random.default_rng(0).normal(size=(40, 3))


@parametrize_with_checks([BNPMFA(), BNPMFA("gibbs", max_iter=3)])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_both_methods_agree_on_a_planted_mixture(plant):
    _, x, held_out = plant(3000)
    variational, gibbs = (BNPMFA(m, max_iter=60, random_state=0).fit(x + 5) for m in ("variational", "gibbs"))
    assert variational.n_components_ == gibbs.n_components_
    assert variational.score(held_out + 5) == pytest.approx(gibbs.score(held_out + 5), abs=0.1)
    assert gibbs.trace_[-1] == pytest.approx(gibbs.score(x + 5), abs=0.5)
    assert variational.trace_[-1] < variational.score(x + 5)


def test_queries_agree_with_one_another(plant):
    _, x, _ = plant(3000, separation=3)
    density = BNPMFA(random_state=0).fit(x)
    drawn, labels = density.sample(500)
    mixture, rows = density.mixture_, np.arange(500)
    np.testing.assert_array_equal(density.predict(drawn), labels)
    np.testing.assert_allclose(density.predict_proba(drawn), np.eye(5)[labels], atol=1e-9)
    assert (density.mahalanobis_distances(drawn)[rows, labels] ** 2).mean() == pytest.approx(48, rel=0.03)
    rebuilt = mixture.means[labels] + np.vecdot(
        mixture.loadings[labels], density.latent_coordinates(drawn)[:, None]
    )
    assert np.abs(rebuilt - density.project(drawn)).mean() < 0.05


@pytest.mark.parametrize(
    ("settings", "x", "named"),
    [
        ({"method": "em"}, X, "method"),
        ({"max_components": 0}, X, "max_components"),
        ({"max_rank": 2.5}, X, "max_rank"),
        ({"max_iter": None}, X, "max_iter"),
        ({"tol": np.nan}, X, "tol"),
        ({"prior": 1}, X, "prior"),
        ({"device": "cuda:99"}, X, "device"),
        ({"random_state": -1}, X, "random_state"),
        ({}, X[0], "Reshape"),
        ({}, X[:0], "0 sample"),
        ({}, X * 1j, "Complex"),
        ({}, X * [1, np.nan, 1], "NaN"),
        ({}, X * 1e200, "rescale"),
        ({}, X * 1e-200, "rescale"),
    ],
)
def test_bad_input_is_named_in_one_line(settings, x, named):
    with pytest.raises(InputError, match=named) as error:
        BNPMFA(**settings).fit(x)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "settings", [{"factor_a": 0}, {"noise_precision": (1, np.inf)}, {"concentration": 1}]
)
def test_an_improper_prior_is_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Prior(**settings)


def test_a_stream_refuses_a_limit_below_what_it_uses(plant):
    _, x, _ = plant(2000)
    with pytest.raises(InputError, match="max_components"):
        BNPMFA(random_state=0).fit(x).set_params(max_components=2).partial_fit(x)


def test_stopping_early_warns(plant):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert BNPMFA(max_iter=2, random_state=0).fit(plant(2000)[1]).n_iter_ == 2
