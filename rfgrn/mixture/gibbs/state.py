"""What the kernels read and write, in forms that Numba accepts."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit

from rfgrn.mixture.prior import Prior


class Hyper(NamedTuple):
    """A `Prior` as plain floats, under the paper's names."""

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float
    g: float
    h: float
    tau0: float
    max_alpha: float

    @classmethod
    def of(cls, prior: Prior) -> Self:
        gammas = *prior.concentration, *prior.scale_precision, *prior.noise_precision
        values = prior.factor_a, prior.factor_b, *gammas, prior.mean_precision, 1 / prior.min_noise_variance
        return cls(*map(float, values))


class State(NamedTuple):
    """The parameters of T components with K factors each in N dimensions. Sweeps change them in place."""

    directions: np.ndarray  # (T, K, N) Aᵀ: one factor a row, so that a factor is contiguous
    scales: np.ndarray  # (T, K) Δ
    active: np.ndarray  # (T, K) z, boolean
    scale_precisions: np.ndarray  # (T, K) τ
    means: np.ndarray  # (T, N) μ
    noise_precisions: np.ndarray  # (T,) α
    log_weights: np.ndarray  # (T,) log λ
    concentration: np.ndarray  # (1,) η

    def loadings(self, t: int) -> np.ndarray:
        """Lᵀ for the active factors of component t, (k, N)."""
        active = self.active[t]
        return self.scales[t, active, None] * self.directions[t, active]


class Statistics(NamedTuple):
    """Sums over one component's members, for the c factors that a sweep tracks."""

    size: float  # m
    xx: float  # Σ|x|²
    x: np.ndarray  # (N,) Σx
    w: np.ndarray  # (c,) Σw
    ww: np.ndarray  # (c, c) S = Σwwᵀ
    wx: np.ndarray  # (c, N) Σwxᵀ


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` to run without the GIL, and keep the result on disk if there is a place for it."""
    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the package, the home folder nor NUMBA_CACHE_DIR can be written to
        return njit(nogil=True)(function)
