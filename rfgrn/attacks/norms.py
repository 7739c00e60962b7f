"""The geometry of the L2 and L-infinity balls. Examples are on axis 0 throughout."""

import torch
from torch import Tensor


def per_example(values: Tensor, like: Tensor) -> Tensor:
    """One value per example, shaped and typed to broadcast against `like`."""
    return values.to(like.dtype).reshape(-1, *[1] * (like.ndim - 1))


class L2:
    """Euclidean length: a limit on power."""

    @staticmethod
    def size(delta: Tensor) -> Tensor:
        # In double precision, since the squares of very small or large inputs leave float32's range.
        return torch.linalg.vector_norm(delta.flatten(1), dim=1, dtype=torch.float64)

    @classmethod
    def steepest(cls, gradient: Tensor) -> Tensor:
        """The point of the unit ball that lies furthest along `gradient`."""
        length = per_example(cls.size(gradient), gradient)
        return gradient / length.masked_fill(length == 0, 1)

    @classmethod
    def project(cls, delta: Tensor, radius: Tensor) -> Tensor:
        size = cls.size(delta)
        return delta * per_example(torch.where(size > radius, radius / size, 1), delta)


class Linf:
    """The largest magnitude of any one value: a limit on each pixel, or each of I and Q."""

    @staticmethod
    def size(delta: Tensor) -> Tensor:
        return delta.flatten(1).abs().amax(1).double()

    @staticmethod
    def steepest(gradient: Tensor) -> Tensor:
        """The point of the unit ball that lies furthest along `gradient`."""
        return gradient.sign()

    @staticmethod
    def project(delta: Tensor, radius: Tensor) -> Tensor:
        limit = per_example(radius, delta)
        return torch.minimum(torch.maximum(delta, -limit), limit)


NORMS: dict[str, type[L2] | type[Linf]] = {"l2": L2, "linf": Linf}
