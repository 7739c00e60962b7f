"""What the variational fit finds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.cluster import contingency_matrix
from threadpoolctl import threadpool_limits

from rfgrn import BNPMFA
from rfgrn.mixture.prior import Prior
from rfgrn.mixture.units import Units
from rfgrn.mixture.variational.scatter import Points
from rfgrn.mixture.variational.search import Schedule, ascend, start
from rfgrn.mixture.variational.steps import Model

SCHEDULE = Schedule(200, 1e-3, None, map)


def gap(truth, fitted, held_out):
    return truth.log_density(held_out).mean() - fitted.score(held_out)


@pytest.mark.parametrize("seed", range(4))
def test_count_and_ranks_are_found(plant, seed):
    truth, x, held_out = plant(5000, seed=seed)
    fitted = BNPMFA(random_state=seed).fit(x)
    assert sorted(fitted.ranks_) == sorted(truth.ranks)
    assert abs(gap(truth, fitted, held_out)) < 0.25


@pytest.mark.parametrize("n_start", [1, 3, 40])
def test_the_start_does_not_decide_the_answer(plant, n_start):
    truth, x, _ = plant(5000)
    rng = np.random.default_rng(0)
    model, points = Model(Prior(), 50, 48, rng), Points(Units.of(x).standardise(x))
    ascent = ascend(points, start(points, rng.integers(n_start, size=len(x)), model), model, SCHEDULE)
    assert sorted(c.posterior.rank for c in ascent.state.components) == sorted(truth.ranks)


def test_births_take_apart_a_lump_of_many_subspaces(plant):
    truth, x, _ = plant(1800, n_dims=600, n_components=9, ranks=(8, 10))
    model, points = Model(Prior(), 50, 600, np.random.default_rng(0)), Points(Units.of(x).standardise(x))
    ascent = ascend(points, start(points, np.zeros(len(x), int), model), model, SCHEDULE)
    np.testing.assert_allclose(
        sorted(c.posterior.rank for c in ascent.state.components), sorted(truth.ranks), atol=1
    )


def test_a_full_mixture_trades_a_merge_for_a_birth():
    rng = np.random.default_rng(0)
    x = 0.05 * rng.normal(size=(900, 5)) + np.repeat(np.eye(5)[:3], 300, axis=0)
    labels = np.where(np.arange(900) < 300, x[:, 4] > 0, 2)  # one cluster cut in two, two lumped together
    model, points = Model(Prior(), 3, 5, rng), Points(x)
    ascent = ascend(points, start(points, labels, model), model, SCHEDULE)
    np.testing.assert_allclose([c.mass for c in ascent.state.components], 300)


@pytest.mark.parametrize(
    ("n", "n_dims", "ranks", "separation", "allowed"),
    [(20_000, 2, (0, 1), 8, 0.02), (60_000, 10, (1, 3), 1, 0.02), (600, 3072, (2, 4), 0.3, 50)],
    ids=["a plane", "many points", "fewer points than dimensions"],
)
def test_shapes_at_the_extremes(plant, n, n_dims, ranks, separation, allowed):
    truth, x, held_out = plant(n, n_dims=n_dims, n_components=3, ranks=ranks, separation=separation)
    fitted = BNPMFA(random_state=0).fit(x)
    assert fitted.n_components_ == 3
    assert gap(truth, fitted, held_out) < allowed


def test_high_ranks_are_found(plant):
    truth, x, _ = plant(12_000, n_dims=100, n_components=16, ranks=(30, 36))
    np.testing.assert_allclose(sorted(BNPMFA(random_state=0).fit(x).ranks_), sorted(truth.ranks), atol=2)


def test_lone_outliers_do_not_spoil_the_rest(plant):
    truth, x, held_out = plant(5000)
    x[:3] *= 100
    assert gap(truth, BNPMFA(random_state=0).fit(x), held_out) < 0.3


@pytest.mark.parametrize("n_dims", [1, 3, 30])
def test_white_noise_is_one_component_of_rank_zero(n_dims):
    x = np.random.default_rng(0).normal(size=(3000, n_dims))
    assert BNPMFA(random_state=0).fit(x).ranks_.tolist() == [0]


@pytest.mark.parametrize(("n", "n_dims", "copies"), [(50, 100, 2), (300, 10, 5)])
def test_copies_of_the_rows_invent_no_structure(n, n_dims, copies):
    x, held_out = np.random.default_rng(0).normal(size=(2, n, n_dims))
    once, repeated = (BNPMFA(random_state=0).fit(np.repeat(x, k, axis=0)) for k in (1, copies))
    assert repeated.score(held_out) == pytest.approx(once.score(held_out), rel=0.01)


def test_a_row_that_recurs_often_is_a_spike(plant):
    _, x, _ = plant(2000)
    x[:600] = 0
    fitted = BNPMFA(random_state=0).fit(x)
    (spike,) = fitted.predict(x[:1])
    assert fitted.n_components_ == 6
    assert fitted.mixture_.weights[spike] == pytest.approx(0.3)
    assert fitted.mixture_.noise_variances[spike] < 1e-5


def test_refinement_improves_on_the_bound_where_data_are_no_finite_mixture():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, (3000, 3))
    x = np.sin(angles @ rng.normal(size=(3, 24)) / 2) + 0.02 * rng.normal(size=(3000, 24))
    refined = BNPMFA(random_state=0).fit(x[:1000])
    with pytest.warns(ConvergenceWarning):
        unrefined = BNPMFA(max_iter=len(refined.trace_), random_state=0).fit(x[:1000])
    assert refined.score(x[1000:]) > unrefined.score(x[1000:]) + 1


def test_a_rare_cluster_gets_a_component(plant):
    _, x, _ = plant(20_000, n_dims=16, ranks=(1, 3))
    rare = 5 + 0.3 * np.random.default_rng(1).normal(size=(30, 16))
    fitted = BNPMFA(random_state=0).fit(np.vstack([x, rare]))
    assert fitted.mixture_.weights[fitted.predict(rare)] == pytest.approx(30 / 20_030)


@pytest.mark.parametrize(("scale", "shift"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_units_change_only_the_jacobian(plant, scale, shift):
    _, x, held_out = plant(2000)
    plain, mapped = BNPMFA(random_state=0).fit(x), BNPMFA(random_state=0).fit(scale * x + shift)
    jacobian = 48 * np.log(scale)
    assert mapped.score(scale * held_out + shift) + jacobian == pytest.approx(plain.score(held_out), abs=1e-3)
    assert mapped.trace_[-1] + jacobian == pytest.approx(plain.trace_[-1], abs=1e-3)


def test_low_noise_is_resolved_despite_single_precision():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 200)) + 0.003 * rng.normal(size=(2000, 200))
    mixture = BNPMFA(random_state=0).fit(x.astype(np.float32)).mixture_
    assert mixture.ranks.tolist() == [3]
    assert mixture.noise_variances[0] == pytest.approx(0.003**2, rel=0.02)


def test_dead_and_constant_columns_leave_the_clusters_intact(plant):
    truth, x, _ = plant(3000, n_components=3, separation=3)
    labels = np.linalg.norm(x[:, None] - truth.means, axis=2).argmin(1)
    x = np.hstack([np.maximum(x, 0), np.zeros((3000, 10)), np.full((3000, 2), 7.0)])
    fitted = BNPMFA(random_state=0).fit(x)
    # Rows in which a nearly dead unit fires may share a component, whatever their cluster.
    assert contingency_matrix(labels, fitted.predict(x)).max(0).sum() > 0.98 * len(x)
    assert np.isfinite(fitted.score_samples(x + 1)).all()


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 200), st.integers(1, 70), st.integers(1, 200), st.integers(1, 8), st.integers(1, 9))
def test_awkward_data_give_a_finite_density_and_a_rising_bound(
    n, n_dims, n_distinct, max_components, max_rank
):
    rng = np.random.default_rng(n)
    x = np.maximum(rng.standard_cauchy((n_distinct, n_dims)), 0)[rng.integers(n_distinct, size=n)]
    fitted = BNPMFA(max_components=max_components, max_rank=max_rank, random_state=0).fit(x)
    assert (np.diff(fitted.trace_) >= -1e-9).all()
    assert (np.diff(fitted.refinement_trace_) >= -1e-9).all()
    for density in fitted.mixture_, fitted.partial_fit(x[:5] + 1).mixture_:
        assert np.isfinite(density.log_density(x)).all()
        assert len(density.weights) <= max_components
        assert density.ranks.max() <= max_rank


def test_the_thread_count_changes_nothing(plant):
    _, x, _ = plant(6000, n_dims=100)
    loadings = []
    for n_threads in 1, 3:
        with threadpool_limits(n_threads):
            loadings.append(BNPMFA(random_state=0).fit(x).mixture_.loadings)
    np.testing.assert_array_equal(*loadings)
