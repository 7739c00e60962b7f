"""Geweke's (2004) test of the whole sweep.

Independent draws of parameters and data from the model must agree with a chain that alternates one
sweep with fresh data. Any step that does not leave the posterior alone pulls the two apart.
"""

import numpy as np

from rfgrn.mixture.gibbs.chain import Chain, draw_prior
from rfgrn.mixture.gibbs.conditionals import State

N_POINTS, T, K, N = 4, 3, 3, 3
N_BATCHES = 30
MAX_SCORE = 4


def gamma(shape, rate, size, rng):
    return rng.gamma(shape, 1 / rate, size)


def draw_model(hyper, rng):
    """The prior as the paper states it, with π and v explicit; the sampler's code only lends its type."""
    eta = gamma(hyper.c, hyper.d, 1, rng)
    v = rng.beta(1, eta, T - 1)
    tau = gamma(hyper.e, hyper.f, (T, K), rng)
    alphas = gamma(hyper.g, hyper.h, 20 * T, rng)
    return State(
        directions=rng.normal(0, N**-0.5, (T, K, N)),
        scales=rng.normal(0, tau**-0.5),
        active=rng.random((T, K)) < rng.beta(hyper.a / K, hyper.b * (K - 1) / K, (T, K)),
        scale_precisions=tau,
        means=rng.normal(0, hyper.tau0**-0.5, (T, N)),
        noise_precisions=alphas[alphas < hyper.max_alpha][:T],
        log_weights=np.log(np.append(v, 1) * np.append(1, np.cumprod(1 - v))),
        concentration=eta,
    )


def draw_points(state, rng):
    t = rng.choice(T, N_POINTS, p=np.exp(state.log_weights))
    weights = rng.standard_normal((N_POINTS, K)) * (state.scales * state.active)[t]
    noise = rng.standard_normal((N_POINTS, N)) / np.sqrt(state.noise_precisions[t, None])
    return state.means[t] + np.einsum("ik,ikn->in", weights, state.directions[t]) + noise, t


def summaries(state, x, t):
    y = x - state.means[t]
    loadings = (state.scales * state.active)[..., None] * state.directions
    values = {
        "η": state.concentration,
        "first λ": np.exp(state.log_weights[0]),
        "last λ": np.exp(state.log_weights[-1]),
        "own log λ": state.log_weights[t],
        "z": state.active,
        "Δ²": state.scales**2,
        "τ": state.scale_precisions,
        "τΔ²": state.scale_precisions * state.scales**2,
        "A²": state.directions**2,
        "μ²": state.means**2,
        "α": state.noise_precisions,
        "x·μ": x * state.means[t],
        "α|y|²": state.noise_precisions[t, None] * y**2,
        "|Lᵀy|": np.abs(np.einsum("ikn,in->ik", loadings[t], y)),
    }
    return {name: value.sum() / value.size for name, value in values.items()}


def independent(draw_state, n, rng):
    states = (draw_state() for _ in range(n))
    return [summaries(state, *draw_points(state, rng)) for state in states]


def alternating(chain_type, hyper, n, rng):
    state, rows = draw_model(hyper, rng), []
    for _ in range(n):
        x, _ = draw_points(state, rng)
        chain = chain_type(x, state, hyper, rng)
        chain.sweep()
        rows.append(summaries(state, x, chain.assignment.labels))
    return rows


def scores(first, second):
    """Each summary's difference of means, in batch-means standard errors."""
    a, b = (
        np.array([list(row.values()) for row in rows]).reshape(N_BATCHES, -1, len(rows[0])).mean(1)
        for rows in (first, second)
    )
    error = np.sqrt((a.var(0, ddof=1) + b.var(0, ddof=1)) / N_BATCHES)
    return dict(zip(first[0], np.abs(a.mean(0) - b.mean(0)) / error, strict=True))


def test_sweep_leaves_the_joint_distribution_unchanged(hyper, rng):
    result = scores(
        independent(lambda: draw_model(hyper, rng), 4500, rng), alternating(Chain, hyper, 4500, rng)
    )
    assert max(result.values()) < MAX_SCORE, result


def test_prior_draws_follow_the_model(hyper, rng):
    ours = independent(lambda: draw_prior((T, K, N), hyper, rng), 1500, rng)
    result = scores(independent(lambda: draw_model(hyper, rng), 1500, rng), ours)
    assert max(result.values()) < MAX_SCORE, result


def test_a_probe_that_looks_at_z_is_caught(hyper, rng):
    class Biased(Chain):
        def _probe(self):
            return super()._probe() | self.state.active

    result = scores(
        independent(lambda: draw_model(hyper, rng), 900, rng), alternating(Biased, hyper, 900, rng)
    )
    assert result["z"] > 2 * MAX_SCORE
