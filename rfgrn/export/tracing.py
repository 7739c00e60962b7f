"""Tensors that hold no numbers, and write what is done to them into an ONNX graph.

`torch.onnx.export` would be the plain way, but it lacks much of the blind receiver's complex arithmetic,
and it spends tens of milliseconds on each operation, of which the receiver has thousands.
"""

from typing import Any

import torch
from torch import Tensor

from rfgrn.export.graph import Graph, Value
from rfgrn.export.operators import OPERATORS
from rfgrn.export.rewrites import COMPLEX, REWRITES, is_complex


class _StandIn(Tensor):
    """A shape and a type. Use it in inference mode, where torch leaves its larger operations whole."""

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if name.removesuffix("_") in OPERATORS and name.endswith("_"):  # in place
            args[0].value = _emitted(name.removesuffix("_"), op, args, kwargs).value
            return args[0]
        if name in _PARTS:
            return _PARTS[name](*args)
        if name in COMPLEX and (name not in OPERATORS or any(map(is_complex, _leaves(args)))):
            return COMPLEX[name](*args, **kwargs)
        if name in REWRITES:
            return REWRITES[name](*args, **kwargs)
        if name in OPERATORS:
            return _emitted(name, op, args, kwargs)
        result = op.decompose(*args, **kwargs)
        if result is NotImplemented:
            raise NotImplementedError(f"{op} has no translation")
        return result


class Real(_StandIn):
    """A value in a graph, with the shape and type of `like`."""

    graph: Graph
    value: Value

    def __new__(cls, graph: Graph, value: Value, like: Tensor) -> Real:
        tensor: Any = Tensor._make_wrapper_subclass(cls, like.shape, dtype=like.dtype)
        tensor.graph, tensor.value = graph, value
        return tensor


class _Complex(_StandIn):
    """Two real tensors of one shape."""

    parts: tuple[Tensor, Tensor]

    def __new__(cls, real: Tensor, imag: Tensor) -> _Complex:
        tensor: Any = Tensor._make_wrapper_subclass(cls, real.shape, dtype=real.dtype.to_complex())
        tensor.parts = real, imag
        return tensor


def _emitted(name: str, op: Any, args: Any, kwargs: Any) -> Any:
    """Add an operation to the graph. Running it on ones tells the shape and type of its result."""
    graph = next(leaf.graph for leaf in _leaves(args) if isinstance(leaf, Real))
    result = op(*_as_ones(args), **kwargs)
    values = OPERATORS[name](graph, result, *args, **kwargs)
    if isinstance(values, Value):
        return Real(graph, values, result)
    return tuple(Real(graph, value, like) for value, like in zip(values, result, strict=True))


def _leaves(args: Any) -> list[Any]:
    """An operation's arguments, with their lists flattened."""
    return [leaf for arg in args for leaf in _leaves(arg)] if isinstance(args, list | tuple) else [args]


def _as_ones(args: Any) -> Any:
    if isinstance(args, list | tuple):
        return [_as_ones(arg) for arg in args]
    return torch.ones(args.shape, dtype=args.dtype) if isinstance(args, Real) else args


_PARTS: dict[str, Any] = {
    "complex": _Complex,
    "real": lambda z: z.parts[0] if isinstance(z, _Complex) else z,
    "imag": lambda z: z.parts[1],
}
