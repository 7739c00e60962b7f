"""Low-rank summaries of weighted points: all that a component's posterior depends on."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from rfgrn.mixture.variational.points import Moments

MIN_SPREAD_MASS = 1.5  # a lone point says nothing of a spread
DISTINCT_SHARE = 0.9  # of the points, taken to be no repeat of another
_JITTER = 1e-12
_NEGLIGIBLE = 1e-11  # share of the scatter below which an axis is rounding error


class Scatter(NamedTuple):
    """The leading eigenpairs of a scatter matrix S = Σ r (x − mean)(x − mean)ᵀ."""

    mass: float  # Σ r
    mean: np.ndarray  # (N,)
    total: float  # tr S
    energies: np.ndarray  # (k,) largest first
    axes: np.ndarray  # (N, k) orthonormal

    def moments(self, probe: np.ndarray | None) -> Moments:
        """Stand in for the points, with what the axes miss spread evenly over the other directions."""
        n_dims, width = self.axes.shape
        rest = max(self.total - self.energies.sum(), 0) / (n_dims - width)
        probe = np.eye(n_dims) if probe is None else probe
        product = (self.axes * (self.energies - rest)) @ (self.axes.T @ probe) + rest * probe
        return Moments(self.mass, self.mean, self.total, product, probe.T @ product)

    def mapped(self, gain: float, offset: np.ndarray) -> Scatter:
        """The summary of gain · x + offset."""
        mean = gain * self.mean + offset
        return Scatter(self.mass, mean, gain**2 * self.total, gain**2 * self.energies, self.axes)


def tabulate(scatters: list[Scatter], copies: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masses and totals, (T, 1), and the energies that may become factors, (T, k), ending in zeros.

    Every `copies` points count as one.
    """
    masses, totals = np.array([(s.mass, s.total) for s in scatters]).T[:, :, None] / copies
    energies = np.zeros((len(scatters), 1 + max(len(s.energies) for s in scatters)))
    for row, scatter in zip(energies, scatters, strict=True):
        row[: len(scatter.energies)] = scatter.energies / copies
    # A subspace through every distinct point would hide the noise.
    return masses, totals, energies * (np.arange(3, 3 + energies.shape[1]) <= DISTINCT_SHARE * masses)


def pool(parts: list[Moments], probe: np.ndarray | None) -> Moments:
    """The moments of a union: scatter within the parts plus scatter between their means."""
    if len(parts) == 1:
        return parts[0]
    masses = np.array([part.mass for part in parts])
    means = np.array([part.mean for part in parts])
    mean = masses @ means / masses.sum()
    between = np.sqrt(masses)[:, None] * (means - mean)
    scores = between if probe is None else between @ probe
    return Moments(
        masses.sum(),
        mean,
        sum(part.total for part in parts) + (between**2).sum(),
        sum((part.product for part in parts), between.T @ scores),
        sum((part.gram for part in parts), scores.T @ scores),
    )


def decompose(moments: Moments, max_rank: int) -> Scatter:
    """Eigenpairs of S if the moments hold all of it, else of its Nyström sketch SP (PᵀSP)⁻¹ PᵀS.

    The sketch is the scatter that latent coordinates linear in Pᵀx can explain, so the bound computed
    from it is exact. With the last axes as the probe it is also a step of subspace iteration.
    """
    mass, mean, total, product, gram = moments
    if product.shape[0] == product.shape[1]:
        return Scatter(mass, mean, total, *_leading(product, total, min(max_rank, len(mean) - 1)))
    gram = gram + (_JITTER * total + np.finfo(np.float32).tiny) * np.eye(len(gram))
    rows = dtrsm(1.0, np.linalg.cholesky(gram), product.T, lower=True)
    return decompose_rows(mass, mean, rows, max_rank)._replace(total=total)


def decompose_rows(mass: float, mean: np.ndarray, rows: np.ndarray, max_rank: int) -> Scatter:
    """Eigenpairs of S = YᵀY from the smaller YYᵀ, for fewer rows Y than dimensions."""
    gram = rows @ rows.T
    total = float(gram.trace())
    energies, vectors = _leading(gram, total, max_rank)
    return Scatter(mass, mean, total, energies, rows.T @ (vectors / np.sqrt(energies)))


def _leading(matrix: np.ndarray, total: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    energies, vectors = np.linalg.eigh(matrix)
    width = min(most, int(np.count_nonzero(energies > _NEGLIGIBLE * total)))
    kept = np.arange(-1, -1 - width, -1)
    return energies[kept], vectors[:, kept]
