"""The data and every product with them. Only this module runs on a GPU."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from rfgrn.threads import Map

_CPU_BLOCK = 1 << 18  # elements of a temporary that still fits in cache
_GPU_BLOCK = 1 << 26
_MIN_BLOCK_ROWS = 512  # fewer would starve the matrix product
_GPU_SIZE = 1 << 25  # elements of data from which a GPU repays importing torch
_SINGLE_PRECISION_RANGE = 3000  # signal over noise beyond which float32 errs by 0.001 nats a dimension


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

    def suit(self, dynamic_range: float) -> bool:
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
