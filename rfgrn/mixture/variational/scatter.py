"""The data, and each component's sufficient statistics: its mass, mean and low-rank scatter matrix.

`Points` computes every product with the data, and is all that runs on a GPU.
"""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg.blas import dtrsm

from rfgrn.threads import Map

_CPU_BLOCK = 1 << 18  # elements of a temporary that still fits in cache
_GPU_BLOCK = 1 << 26
_MIN_BLOCK_ROWS = 512  # fewer would starve the matrix product
_GPU_SIZE = 1 << 25  # elements of data from which a GPU repays importing torch
_SINGLE_PRECISION_RANGE = 3000  # signal over noise beyond which float32 errs by 0.001 nats a dimension


MIN_SPREAD_MASS = 1.5  # a lone point says nothing of a spread
DISTINCT_SHARE = 0.9  # of the points, taken to be no repeat of another
_JITTER = 1e-12
_NEGLIGIBLE = 1e-11  # share of the scatter below which an axis is rounding error


def gpu_for(device: str | None, size: int) -> str | None:
    """The GPU for data of this many elements, or None for NumPy."""
    if device == "cpu" or (device is None and size < _GPU_SIZE):
        return None
    from rfgrn.devices import choose_device  # loads torch

    chosen = choose_device(device)
    return None if chosen.type == "cpu" else str(chosen)


class Members(NamedTuple):
    """The points that a component is responsible for."""

    rows: np.ndarray  # (m,) ascending
    weights: np.ndarray  # (m,) q(t), all positive


class Moments(NamedTuple):
    """Weighted points seen through a probe P; S is their scatter matrix about their mean."""

    mass: float
    mean: np.ndarray  # (N,)
    total: float  # tr S
    product: np.ndarray  # S P, or S itself where there is no probe
    gram: np.ndarray  # Pᵀ S P, likewise


class Quadratic(NamedTuple):
    """f(x) = constant − precision |x − centre|² / 2 + |(x − centre) @ basis|²."""

    constant: float
    precision: float
    centre: np.ndarray  # (N,)
    basis: np.ndarray  # (N, k)


@dataclass
class Points:
    """Rows in NumPy or torch, behind methods that take and return NumPy arrays."""

    x: Any  # (n, N)
    xp: ModuleType = np
    map: Map = map  # runs independent tasks

    @classmethod
    def on(cls, x: np.ndarray, device: str | None, map: Map) -> Self:
        """Place x on a torch device, or leave it with NumPy."""
        if device is None:
            return cls(x, np, map)
        import torch

        return cls(torch.asarray(x, device=device), torch, map)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def n_dims(self) -> int:
        return self.x.shape[1]

    @property
    def is_single(self) -> bool:
        """Whether arithmetic is in single precision."""
        return self.x.dtype == self.xp.float32

    def widen_for(self, dynamic_range: float) -> bool:
        """Change to double precision if this ratio of signal to noise needs it; true if that happened."""
        needed = self.is_single and dynamic_range > _SINGLE_PRECISION_RANGE
        if needed:
            self.x = self.xp.asarray(self.x, dtype=self.xp.float64, device=self.x.device)
        return needed

    def subset(self, rows: np.ndarray) -> Self:
        return replace(self, x=self._take(rows))

    def project(self, centre: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates along the axes, (n, k), and squared distances from the centre, (n,)."""
        y = self.x - self._send(centre)
        return self._fetch(y @ self._send(axes)), self._fetch(self.xp.einsum("ij,ij->i", y, y))

    def evaluate(self, functions: list[Quadratic]) -> np.ndarray:
        """Each function at each point, (T, n), with all bases in one matrix product."""
        xp = self.xp
        precision = np.array([f.precision for f in functions])[:, None]
        centres = np.array([f.centre for f in functions])
        constant = [f.constant - f.precision / 2 * (f.centre @ f.centre) for f in functions]
        curvature = self._send(precision / 2)
        # A column of ones beside x lets the product subtract the centres too.
        slopes = np.concatenate([f.basis.T for f in functions] + [precision * centres])
        intercepts = np.concatenate([-f.centre @ f.basis for f in functions] + [constant])
        stacked = self._send(np.column_stack([slopes, intercepts]))
        ends = np.cumsum([f.basis.shape[1] for f in functions]).tolist()

        values = np.empty((len(functions), len(self)), np.float32 if self.is_single else np.float64)

        def fill(block: slice) -> None:
            x = self.x[block]
            products = stacked @ xp.concatenate([x, xp.ones_like(x[:, :1])], axis=1).T
            u, value = products[: ends[-1]], products[ends[-1] :]
            value -= curvature * xp.einsum("ij,ij->i", x, x)
            for t, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
                value[t] += xp.einsum("ij,ij->j", u[start:end], u[start:end])
            values[:, block] = self._fetch(value)

        blocks = self._blocks(len(self), len(stacked))
        list((self.map if len(blocks) > 1 else map)(fill, blocks))
        return values

    def moments(self, members: Members, probe: np.ndarray | None) -> list[Moments]:
        """The members' moments, one entry for each block of rows."""
        sent = None if probe is None else self._send(probe)
        blocks = self._blocks(len(members.rows), self.n_dims, min_rows=4 * _MIN_BLOCK_ROWS)
        return [self._block_moments(members.rows[b], members.weights[b], sent) for b in blocks]

    def deviations(self, members: Members) -> tuple[float, np.ndarray, np.ndarray]:
        """The members' mass and mean, and rows Y, (m, N), whose YᵀY is their scatter matrix."""
        mass, mean, y = self._deviations(*members)
        return mass, self._fetch_double(mean), self._fetch_double(y)

    def _deviations(self, rows: np.ndarray, weights: np.ndarray) -> tuple[float, Any, Any]:
        mass = float(weights.sum(dtype=np.float64))
        y, w = self._take(rows), self._send(weights)
        mean = w @ y / mass
        y -= mean
        y *= (w**0.5)[:, None]
        return mass, mean, y

    def _block_moments(self, rows: np.ndarray, weights: np.ndarray, probe: Any) -> Moments:
        mass, mean, y = self._deviations(rows, weights)
        if probe is None:
            product = gram = self._fetch_double(y.T @ y)
            total = product.trace()
        else:
            scores = y @ probe
            product = self._fetch_double(y.T @ scores)
            # In single precision the Gram matrix of dependent columns would not be positive.
            scores = self.xp.asarray(scores, dtype=self.xp.float64, device=y.device)
            gram = self._fetch(scores.T @ scores)
            rounding = float(self.xp.finfo(y.dtype).eps)  # of the product
            gram.flat[:: len(gram) + 1] *= 1 + rounding
            total = self.xp.linalg.vecdot(y, y).sum(dtype=self.xp.float64)
        return Moments(mass, self._fetch_double(mean), float(total), product, gram)

    def _blocks(self, n_rows: int, width: int, min_rows: int = _MIN_BLOCK_ROWS) -> list[slice]:
        step = max(min_rows, (_CPU_BLOCK if self.xp is np else _GPU_BLOCK) // width)
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def _take(self, rows: np.ndarray) -> Any:
        return self.x.take(rows, axis=0) if self.xp is np else self.x[rows]

    def _send(self, array: np.ndarray) -> Any:
        return self.xp.asarray(array, dtype=self.x.dtype, device=self.x.device)

    def _fetch(self, array: Any) -> np.ndarray:
        return array if self.xp is np else array.cpu().numpy()

    def _fetch_double(self, array: Any) -> np.ndarray:
        return self._fetch(array).astype(np.float64, copy=False)


class Scatter(NamedTuple):
    """The leading eigenpairs of a scatter matrix S = Σ r (x − mean)(x − mean)ᵀ."""

    mass: float  # Σ r
    mean: np.ndarray  # (N,)
    total: float  # tr S
    energies: np.ndarray  # (k,) largest first
    axes: np.ndarray  # (N, k) orthonormal

    def moments(self, probe: np.ndarray | None) -> Moments:
        """The points' moments, with what the axes miss spread evenly over the other directions."""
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
