"""Draws of the parameters: from the prior, and from their conditionals given the statistics."""

import math

import numpy as np

from rfgrn.mixture.gibbs import conditionals
from rfgrn.mixture.gibbs.state import Hyper, State, Statistics, kernel

_TINY = 1e-12  # floor on gamma draws, most of which underflow under a vague prior


@kernel
def capped_gamma(shape: float, rate: float, cap: float, rng: np.random.Generator) -> float:
    """An exact draw of Gamma(shape, rate) given that it is at most `cap`."""
    curvature = rate * cap
    slope = shape - curvature  # of the density of the logarithm, at the cap
    while True:
        if slope <= math.sqrt(curvature):
            draw = rng.standard_gamma(shape) / rate
            if draw <= cap:
                return max(draw, _TINY)
        else:
            # Little mass lies under the cap: propose from the tangent of that log-concave density.
            below = rng.standard_exponential() / slope
            if rng.standard_exponential() >= curvature * (math.expm1(-below) + below):
                return max(cap * math.exp(-below), _TINY)


@kernel
def _draw_factors(
    state: State,
    t: int,
    tracked: np.ndarray,
    probed: np.ndarray,
    ww: np.ndarray,
    cross: np.ndarray,
    hyper: Hyper,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw z where probed, and Δ and τ, one tracked factor at a time. Returns s = Δ∘z, (c,)."""
    directions = np.empty(cross.shape)
    s, fit, overlap = np.zeros(len(tracked)), np.zeros(len(tracked)), np.zeros(len(tracked))
    for j in range(len(tracked)):
        s[j] = state.scales[t, tracked[j]] if state.active[t, tracked[j]] else 0.0
        for i in range(cross.shape[1]):
            directions[j, i] = state.directions[t, tracked[j], i]
            fit[j] += directions[j, i] * cross[j, i]
    gram = directions @ directions.T
    alpha = state.noise_precisions[t]
    prior_odds = conditionals.factor_prior_odds(hyper, len(probed))
    for j in range(len(tracked)):
        k = tracked[j]
        for other in range(len(tracked)):
            overlap[other] = gram[j, other] * ww[j, other]
        tau = state.scale_precisions[t, k]
        log_odds, centre, precision = conditionals.factor(prior_odds, tau, alpha, j, s, fit[j], overlap)
        if probed[k]:
            state.active[t, k] = rng.random() * (1 + math.exp(-log_odds)) < 1
        if not state.active[t, k]:
            centre, precision = 0.0, tau
        state.scales[t, k] = centre + rng.standard_normal() / math.sqrt(precision)
        s[j] = state.scales[t, k] if state.active[t, k] else 0.0
        shape, rate = conditionals.scale_precision(hyper, state.scales[t, k])
        state.scale_precisions[t, k] = max(rng.standard_gamma(shape) / rate, _TINY)
    return s


@kernel
def draw_component(
    state: State,
    t: int,
    tracked: np.ndarray,
    probed: np.ndarray,
    statistics: Statistics,
    hyper: Hyper,
    rng: np.random.Generator,
) -> None:
    """Draw z, Δ, τ, A, μ and α of component t in turn.

    `tracked`, (c,), lists the factors that `statistics` covers: those that are active or probed.
    `probed`, (K,), marks those whose z may change.
    """
    alpha, mu = state.noise_precisions[t], state.means[t]
    cross = conditionals.residual_cross(statistics, mu)
    s = _draw_factors(state, t, tracked, probed, statistics.ww, cross, hyper, rng)

    root, u = conditionals.directions(alpha, s, statistics.ww, cross)
    for j in range(len(tracked)):
        for i in range(len(mu)):
            u[j, i] += rng.standard_normal()
    directions = root.T @ u
    for j in range(len(tracked)):
        for i in range(len(mu)):
            state.directions[t, tracked[j], i] = directions[j, i]
    loadings = conditionals.scale_rows(s, directions)

    centre, precision = conditionals.mean(hyper, alpha, loadings, statistics)
    for i in range(len(mu)):
        mu[i] = centre[i] + rng.standard_normal() / math.sqrt(precision)

    shape, rate = conditionals.noise_precision(hyper, mu, loadings, statistics)
    state.noise_precisions[t] = capped_gamma(shape, rate, hyper.max_alpha, rng)


def _log_gamma(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Logarithms of Gamma(shape, 1) draws, finite even where the draws would underflow."""
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(len(shape)) / shape


def draw_weights(state: State, counts: np.ndarray, hyper: Hyper, rng: np.random.Generator) -> None:
    """Draw the sticks v, hence the weights λ, and then η.

    All in logarithms, since a v that rounds to 1 would send η to 0 for good.
    """
    taken, left = (_log_gamma(shape, rng) for shape in conditionals.sticks(state.concentration[0], counts))
    total = np.logaddexp(taken, left)
    state.log_weights[:-1] = taken - total
    state.log_weights[-1] = 0
    state.log_weights[1:] += np.cumsum(left - total)
    shape, rate = conditionals.concentration(hyper, left - total)
    state.concentration[0] = max(rng.gamma(shape, 1 / rate), _TINY)


def draw_prior(shape: tuple[int, int, int], hyper: Hyper, rng: np.random.Generator) -> State:
    """A state of shape (T, K, N) drawn from the prior."""
    n_components, n_factors, n_dims = shape
    odds = conditionals.factor_prior_odds(hyper, n_factors)
    scale_precisions = rng.gamma(hyper.e, 1 / hyper.f, shape[:2]).clip(_TINY)
    state = State(
        directions=rng.normal(0, n_dims**-0.5, shape),
        scales=rng.normal(0, scale_precisions**-0.5),
        active=rng.random(shape[:2]) < odds / (1 + odds),
        scale_precisions=scale_precisions,
        means=rng.normal(0, hyper.tau0**-0.5, (n_components, n_dims)),
        noise_precisions=np.array(
            [capped_gamma(hyper.g, hyper.h, hyper.max_alpha, rng) for _ in range(n_components)]
        ),
        log_weights=np.empty(n_components),
        concentration=rng.gamma(hyper.c, 1 / hyper.d, 1).clip(_TINY),
    )
    draw_weights(state, np.zeros(n_components), hyper, rng)
    return state
