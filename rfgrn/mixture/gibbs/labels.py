"""Each point's label, drawn with w integrated out: one matrix product and one pass over its result."""

import math
from typing import NamedTuple

import numpy as np

from rfgrn.mixture.gibbs import conditionals
from rfgrn.mixture.gibbs.compiling import kernel
from rfgrn.mixture.gibbs.state import State

_NEGLIGIBLE_NATS = 37.0  # exp(−37) is below the spacing of the uniform draws, so it needs no exp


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
def draw_labels(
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
