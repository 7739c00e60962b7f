"""The real torch operations that ONNX has an operator for.

Each translation takes the graph, a tensor like the result, and then torch's own arguments. The batch is
the first axis of every traced tensor, which is all that it takes to leave its size open.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rfgrn.export.graph import Graph, Value

Axes = Sequence[int]


def _typed(operand: Any, dtype: torch.dtype) -> Tensor:
    """ONNX promotes no types."""
    return operand.to(dtype) if isinstance(operand, Tensor) else torch.tensor(operand, dtype=dtype)


def _elementwise(operator: str, graph: Graph, result: Tensor, *operands: Any) -> Value:
    return graph.add(operator, *(_typed(operand, result.dtype) for operand in operands))


def _comparison(operator: str, graph: Graph, result: Tensor, *operands: Any) -> Value:
    return graph.add(operator, *(_typed(operand, torch.result_type(*operands)) for operand in operands))


def _reduction(
    operator: str,
    graph: Graph,
    result: Tensor,
    x: Tensor,
    axes: Axes,
    keepdim: bool = False,
    dtype: None = None,
) -> Value:
    return graph.add(operator, x, axes, keepdims=int(keepdim))


def _reshape(graph: Graph, result: Tensor, x: Tensor, *how: Any) -> Value:
    return graph.add("Reshape", x, [-1, *result.shape[1:]])


def _zeros(graph: Graph, result: Tensor, x: Tensor, *shape: Any, **options: Any) -> Value:
    sizes = graph.add("Concat", graph.add("Shape", x, end=1), result.shape[1:], axis=0)
    return graph.add("Expand", _typed(0, result.dtype), sizes)


def _slice(
    graph: Graph,
    result: Tensor,
    x: Tensor,
    axis: int = 0,
    start: int = 0,
    end: int | None = None,
    step: int = 1,
) -> Value:
    return graph.add("Slice", x, [start or 0], [2**63 - 1 if end is None else end], [axis], [step])


def _index(graph: Graph, result: Tensor, x: Tensor, indices: Sequence[Tensor | None]) -> Value:
    [(axis, index)] = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    return graph.add("Gather", x, index, axis=axis)


def _pad(graph: Graph, result: Tensor, x: Tensor, widths: Axes, fill: float = 0) -> Value:
    axes = [-1 - pair for pair in range(len(widths) // 2)]
    return graph.add("Pad", x, [*widths[::2], *widths[1::2]], _typed(fill, x.dtype), axes)


def _sort(graph: Graph, result: Any, x: Tensor) -> list[Value]:
    return graph.add_many(2, "TopK", x, x.shape[-1:], largest=0)


def _convolution(
    graph: Graph, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None,
    stride: Axes = (1,), padding: Axes = (0,), dilation: Axes = (1,),
) -> Value:  # fmt: skip
    strides, pads, dilations = (
        [*sizes] * ((x.ndim - 2) // len(sizes)) for sizes in (stride, padding, dilation)
    )
    weights = [weight] if bias is None else [weight, bias]
    return graph.add("Conv", x, *weights, strides=strides, pads=2 * pads, dilations=dilations)


def _pool(operator: str, graph: Graph, result: Tensor, x: Tensor, size: Axes, stride: Axes) -> Value:
    return graph.add(operator, x, kernel_shape=size, strides=stride)


_ELEMENTWISE = {
    "abs": "Abs", "add": "Add", "atan": "Atan", "bitwise_and": "And", "bitwise_or": "Or", "clamp_max": "Min",
    "clamp_min": "Max", "clone": "Identity", "cos": "Cos", "div": "Div", "erf": "Erf", "exp": "Exp",
    "floor": "Floor", "log": "Log", "logical_not": "Not", "matmul": "MatMul", "mul": "Mul", "neg": "Neg",
    "pow": "Pow", "reciprocal": "Reciprocal", "relu": "Relu", "remainder": "Mod", "sigmoid": "Sigmoid",
    "sin": "Sin", "sqrt": "Sqrt", "sub": "Sub",
}  # fmt: skip
_COMPARISONS = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}
_REDUCTIONS = {"amax": "ReduceMax", "mean": "ReduceMean", "sum": "ReduceSum"}

OPERATORS: dict[str, Callable[..., Value | list[Value]]] = {
    **{name: partial(_elementwise, operator) for name, operator in _ELEMENTWISE.items()},
    **{name: partial(_comparison, operator) for name, operator in _COMPARISONS.items()},
    **{name: partial(_reduction, operator) for name, operator in _REDUCTIONS.items()},
    **dict.fromkeys(("flatten", "reshape", "squeeze", "unflatten", "unsqueeze", "view"), _reshape),
    **dict.fromkeys(("new_zeros", "zeros_like"), _zeros),
    **dict.fromkeys(("conv1d", "conv2d"), _convolution),
    "_to_copy": lambda graph, result, x, **options: graph.cast(x, result.dtype),
    "argmax": lambda graph, _, x, axis, keep=False: graph.add("ArgMax", x, axis=axis, keepdims=int(keep)),
    "avg_pool1d": partial(_pool, "AveragePool"),
    "cat": lambda graph, _, parts, axis=0: graph.add("Concat", *parts, axis=axis),
    "constant_pad_nd": _pad,
    "cumsum": lambda graph, _, x, axis: graph.add("CumSum", x, axis),
    "expand": lambda graph, result, x, shape: graph.add("Expand", x, [1, *result.shape[1:]]),
    "gather": lambda graph, _, x, axis, index: graph.add("GatherElements", x, index, axis=axis),
    "index": _index,
    "isnan": lambda graph, _, x: graph.add("IsNaN", x),
    "layer_norm": lambda graph, _, x, shape, *weights: graph.add(
        "LayerNormalization", x, *weights, axis=-len(shape)
    ),
    "leaky_relu": lambda graph, _, x, slope: graph.add("LeakyRelu", x, alpha=slope),
    "log_softmax": lambda graph, _, x, axis: graph.add("LogSoftmax", x, axis=axis),
    "masked_fill": lambda graph, _, x, mask, fill: graph.add("Where", mask, _typed(fill, x.dtype), x),
    "max_pool2d": partial(_pool, "MaxPool"),
    "permute": lambda graph, _, x, axes: graph.add("Transpose", x, perm=[axis % x.ndim for axis in axes]),
    "scatter_add": lambda graph, _, x, axis, index, values: graph.add(
        "ScatterElements", x, index, values, axis=axis, reduction="add"
    ),
    "select": lambda graph, _, x, axis, index: graph.add("Gather", x, index, axis=axis),
    "slice": _slice,
    "sort": _sort,
}
