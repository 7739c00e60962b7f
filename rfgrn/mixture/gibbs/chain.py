"""The Markov chain: one exact Gibbs sweep after another."""

import math
from typing import NamedTuple

import numpy as np

from rfgrn.mixture.gibbs import conditionals
from rfgrn.mixture.gibbs.conditionals import Hyper, State, Statistics, kernel
from rfgrn.threads import Map

_TINY = 1e-12  # floor on gamma draws, most of which underflow under a vague prior

_NEGLIGIBLE_NATS = 37.0  # exp(−37) is below the spacing of the uniform draws, so it needs no exp

_BLOCK_POINTS = 1000  # keeps a block's products in cache; not a power of two, whose strides collide there
_FACTORS_PER_PROBE = 8  # a sweep redraws z for one factor in this many
_MAX_ROUNDING_NATS = 0.02  # of a log-density, before float32 gives way to float64


# Draws of the parameters: from the prior, and from their conditionals given the statistics.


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


# Each point's label, drawn with w integrated out: one matrix product and one pass over its result.


class Projection(NamedTuple):
    """All components, packed for one product. Component t owns rows starts[t]:starts[t + 1]."""

    basis: np.ndarray  # (T + Σk, N) for each component its mean, then the basis of `conditionals.latent`
    shift: np.ndarray  # (T + Σk,) each row times its component's mean
    starts: np.ndarray  # (T + 1,)
    precisions: np.ndarray  # (T,) α
    log_peaks: np.ndarray  # (T,) log λ + the log-density at the mean


class Assignment(NamedTuple):
    """The labels of some points, and what their draw leaves for the next steps."""

    labels: np.ndarray  # (n,)
    u: np.ndarray  # (n, k_max) of `conditionals.latent`, under each point's own component
    log_density: np.ndarray  # (n,) log p(x | parameters)


def project(state: State, dtype: np.dtype) -> tuple[Projection, list[np.ndarray]]:
    """The packed components, and each one's C⁻¹."""
    roots, bases, log_peaks = zip(
        *(conditionals.latent(state.loadings(t), alpha) for t, alpha in enumerate(state.noise_precisions)),
        strict=True,
    )
    rows = [np.concatenate([mean[None], basis]) for mean, basis in zip(state.means, bases, strict=True)]
    projection = Projection(
        basis=np.concatenate(rows, dtype=dtype),
        shift=np.concatenate([block @ block[0] for block in rows]),
        starts=np.cumsum([0, *map(len, rows)]),
        precisions=state.noise_precisions,
        log_peaks=state.log_weights + log_peaks,
    )
    return projection, list(roots)


@kernel
def _draw_labels(
    products: np.ndarray, norms: np.ndarray, uniforms: np.ndarray, projection: Projection, out: Assignment
) -> None:
    """Fill `out` for a block of n points, from products = basis @ xᵀ, (T + Σk, n), and norms = |x|².

    Points lie along the last axis so that the inner loops vectorise.
    """
    _, shift, starts, precisions, log_peaks = projection
    n_components, n = len(precisions), len(norms)
    joint = np.empty((n_components, n))
    best = np.empty(n)
    for i in range(n):
        best[i] = -math.inf
    for t in range(n_components):
        alpha, first = precisions[t], starts[t]
        distance = joint[t]  # the squared Mahalanobis distance over α, until it is replaced below
        for i in range(n):
            distance[i] = norms[i] - 2.0 * products[first, i] + shift[first]
        for row in range(first + 1, starts[t + 1]):
            product, offset = products[row], shift[row]
            for i in range(n):
                distance[i] -= alpha * (product[i] - offset) * (product[i] - offset)
        log_peak = log_peaks[t]
        for i in range(n):
            distance[i] = log_peak - 0.5 * alpha * distance[i]
            best[i] = distance[i] if distance[i] > best[i] else best[i]

    cumulative = np.empty(n_components)
    for i in range(n):
        total = 0.0
        for t in range(n_components):
            if joint[t, i] - best[i] > -_NEGLIGIBLE_NATS:
                total += math.exp(joint[t, i] - best[i])
            cumulative[t] = total
        t = 0
        while t < n_components - 1 and cumulative[t] <= uniforms[i] * total:
            t += 1
        out.labels[i] = t
        out.log_density[i] = best[i] + math.log(total)
        first = starts[t] + 1
        for row in range(first, starts[t + 1]):
            out.u[i, row - first] = precisions[t] * (products[row, i] - shift[row])


class Members(NamedTuple):
    """One component's points, as a sweep saw them."""

    tracked: np.ndarray  # (c,) the factors that `statistics` covers
    statistics: Statistics


class Chain:
    """The sampler for centred points x, (n, N), from a starting state that it then changes in place.

    Every component has its own random stream and blocks have a fixed size, so the draws do not
    depend on how `map_tasks` schedules its tasks.
    """

    def __init__(
        self, x: np.ndarray, state: State, hyper: Hyper, rng: np.random.Generator, map_tasks: Map = map
    ) -> None:
        self.state = state
        self._hyper, self._rng, self._map = hyper, rng, map_tasks
        self._streams = rng.spawn(len(state.means))
        self._x = x
        self._norms = np.einsum("ij,ij->i", x, x, dtype=np.float64)
        self._assign()

    @property
    def log_likelihood(self) -> float:
        """The mean of log p(x | parameters) over the points."""
        return self.assignment.log_density.mean()

    def sweep(self) -> list[Members]:
        """Draw w and the parameters given the labels, then the labels given the parameters."""
        labels = self.assignment.labels
        counts = np.bincount(labels, minlength=len(self.state.means))
        order, ends = np.argsort(labels, kind="stable"), counts.cumsum()
        probed = self._probe()
        members = list(
            self._map(
                lambda t: self._update(t, order[ends[t] - counts[t] : ends[t]], probed[t]), range(len(counts))
            )
        )
        draw_weights(self.state, counts, self._hyper, self._rng)
        self._assign()
        return members

    def _probe(self) -> np.ndarray:
        """The factors whose z this sweep redraws, (T, K).

        The choice must ignore z: "the active ones and a few more" would bias the ranks down.
        """
        n_components, n_factors = self.state.active.shape
        first = self._rng.integers(n_factors, size=(n_components, 1))
        return (np.arange(n_factors) - first) % n_factors < n_factors / _FACTORS_PER_PROBE

    def _update(self, t: int, rows: np.ndarray, probed: np.ndarray) -> Members:
        active = self.state.active[t]
        tracked = np.concatenate([active.nonzero()[0], (probed & ~active).nonzero()[0]])
        statistics = self._draw_latents(t, rows, len(tracked))
        draw_component(self.state, t, tracked, probed, statistics, self._hyper, self._streams[t])
        return Members(tracked, statistics)

    def _draw_latents(self, t: int, rows: np.ndarray, n_tracked: int) -> Statistics:
        """Draw w for the members of component t, active factors first, and keep only its sums."""
        root = self._roots[t]
        rank = len(root)
        # A last column of ones makes the same two products yield Σx and Σw as well.
        wx, ww = np.zeros((n_tracked + 1, self._x.shape[1])), np.zeros((n_tracked + 1, n_tracked + 1))
        for first in range(0, len(rows), _BLOCK_POINTS):
            block = rows[first : first + _BLOCK_POINTS]
            w = self._streams[t].standard_normal((len(block), n_tracked + 1))
            w[:, :rank] = (w[:, :rank] + self.assignment.u.take(block, axis=0)[:, :rank]) @ root
            w[:, -1] = 1
            ww += w.T @ w
            wx += w.T.astype(self._x.dtype) @ self._x.take(block, axis=0)
        return Statistics(
            size=float(len(rows)),
            xx=self._norms[rows].sum(),
            x=wx[-1],
            w=ww[-1, :-1],
            ww=ww[:-1, :-1].copy(),
            wx=wx[:-1],
        )

    def _assign(self) -> None:
        n = len(self._x)
        projection, self._roots = project(self.state, self._x.dtype)
        uniforms = self._rng.random(n)
        # Labels of 16 bits are sorted by radix.
        out = Assignment(np.empty(n, np.uint16), np.empty((n, max(map(len, self._roots)))), np.empty(n))

        def assign_block(first: int) -> None:
            block = slice(first, first + _BLOCK_POINTS)
            products = projection.basis @ self._x[block].T
            view = Assignment(*(array[block] for array in out))
            _draw_labels(products, self._norms[block], uniforms[block], projection, view)

        list(self._map(assign_block, range(0, n, _BLOCK_POINTS)))
        self.assignment = out
        if self._x.dtype == np.float32 and self._rounding_nats() > _MAX_ROUNDING_NATS:
            self._x = self._x.astype(np.float64)
            self._assign()

    def _rounding_nats(self) -> float:
        """About how far float32 products move a log-density, since α|x − μ|² − |u|² cancels."""
        alpha = self.state.noise_precisions[self.assignment.labels]
        return (alpha * self._norms).mean() * np.finfo(np.float32).eps
