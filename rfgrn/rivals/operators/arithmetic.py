"""Operators on elements, reductions and products."""

from collections.abc import Callable
from functools import partial, reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.rivals.operators.values import Ints, Table, ints, torch_dtype


def _clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    low, high = (bound.item() if isinstance(bound, Tensor) else bound for bound in (min, max))
    return x if low is None and high is None else x.clamp(low, high)


def _cumulative_sum(x: Tensor, axis: Tensor, exclusive: int = 0, reverse: int = 0) -> Tensor:
    along = int(axis)
    sums = x.flip(along).cumsum(along).flip(along) if reverse else x.cumsum(along)
    return (sums - x if exclusive else sums).to(x.dtype)


def _gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None,
    alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0,
) -> Tensor:  # fmt: skip
    a, b = a.T if transA else a, b.T if transB else b
    return torch.addmm(a.new_zeros(()) if c is None else c, a, b, alpha=alpha, beta=beta)


def _extreme_index(find: Callable[..., Tensor], x: Tensor, axis: int = 0, keepdims: int = 1,
                   select_last_index: int = 0) -> Tensor:  # fmt: skip
    if select_last_index:
        return x.shape[axis] - 1 - find(x.flip(axis), axis, bool(keepdims))
    return find(x, axis, bool(keepdims))


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim > 2 and b.ndim == 2:  # one large product, where torch may choose many small ones
        return (a.flatten(0, -2) @ b).unflatten(0, a.shape[:-1])
    return a @ b


def _product(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    product = reduce(lambda part, axis: part.prod(axis, keepdim=True), axes, x)
    return product if keepdim else product.squeeze(axes)


def _reduction(
    function: Callable[..., Tensor], x: Tensor, axes: Ints | None = None,
    keepdims: int = 1, noop_with_empty_axes: int = 0,
) -> Tensor:  # fmt: skip
    axes = ints(axes)
    if noop_with_empty_axes and not axes:
        return function(x[None], [0], False).to(x.dtype)
    return function(x, axes or list(range(x.ndim)), bool(keepdims)).to(x.dtype)


def _top_k(x: Tensor, k: Tensor, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """Ties go to the lower index, which `torch.topk` does not promise."""
    return [part.narrow(axis, 0, int(k)) for part in x.sort(dim=axis, descending=bool(largest), stable=True)]


_AS_THEY_ARE: Table = {
    "Abs": torch.abs, "Acos": torch.acos, "Add": torch.add, "And": torch.logical_and, "Asin": torch.asin,
    "Atan": torch.atan, "Ceil": torch.ceil, "Celu": F.celu, "Cos": torch.cos, "Cosh": torch.cosh,
    "Elu": F.elu, "Equal": torch.eq, "Erf": torch.erf, "Exp": torch.exp, "Floor": torch.floor,
    "Gelu": F.gelu, "Greater": torch.gt, "GreaterOrEqual": torch.ge, "HardSwish": F.hardswish,
    "IsNaN": torch.isnan, "Less": torch.lt, "LessOrEqual": torch.le, "Log": torch.log,
    "Mish": F.mish, "Mul": torch.mul, "Neg": torch.neg, "Not": torch.logical_not,
    "Or": torch.logical_or, "Reciprocal": torch.reciprocal, "Relu": torch.relu, "Round": torch.round,
    "Sigmoid": torch.sigmoid, "Sign": torch.sign, "Sin": torch.sin, "Sinh": torch.sinh,
    "Softplus": F.softplus, "Softsign": F.softsign, "Sqrt": torch.sqrt, "Sub": torch.sub, "Tan": torch.tan,
    "Tanh": torch.tanh, "Where": torch.where, "Xor": torch.logical_xor,
}  # fmt: skip
_REDUCTIONS: Table = {
    "ReduceL1": lambda x, *how: torch.linalg.vector_norm(x, 1, *how),
    "ReduceL2": lambda x, *how: torch.linalg.vector_norm(x, 2, *how),
    "ReduceLogSumExp": torch.logsumexp,
    "ReduceMax": torch.amax,
    "ReduceMean": torch.mean,
    "ReduceMin": torch.amin,
    "ReduceProd": _product,
    "ReduceSum": torch.sum,
    "ReduceSumSquare": lambda x, *how: x.square().sum(*how),
}

TABLE: Table = {
    **_AS_THEY_ARE,
    **{name: partial(_reduction, function) for name, function in _REDUCTIONS.items()},
    "ArgMax": partial(_extreme_index, torch.argmax),
    "ArgMin": partial(_extreme_index, torch.argmin),
    "Cast": lambda x, to, saturate=1: x.to(torch_dtype(to)),
    "CastLike": lambda x, like, saturate=1: x.to(like.dtype),
    "Clip": _clip,
    "CumSum": _cumulative_sum,
    "Div": lambda x, y: x.div(y, rounding_mode=None if x.is_floating_point() else "trunc"),
    "Dropout": lambda x, *_, **__: x,  # never in training mode
    "Einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "Gemm": _gemm,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Identity": lambda x: x,
    "IsInf": lambda x, detect_negative=1, detect_positive=1: (
        x.isneginf() & bool(detect_negative) | x.isposinf() & bool(detect_positive)
    ),
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    "MatMul": _matmul,
    "Max": lambda *terms: reduce(torch.maximum, terms),
    "Mean": lambda *terms: reduce(torch.add, terms) / len(terms),
    "Min": lambda *terms: reduce(torch.minimum, terms),
    "Mod": lambda x, y, fmod=0: x.fmod(y) if fmod else x.remainder(y),
    "Pow": lambda x, power: x.pow(power if power.ndim else power.item()).to(x.dtype),
    "PRelu": lambda x, slope: torch.where(x > 0, x, x * slope),
    "Selu": lambda x, alpha=1.6732632423543772, gamma=1.0507009873554805: gamma * F.elu(x, alpha),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Sum": lambda *terms: reduce(torch.add, terms),
    "TopK": _top_k,
    # Until opset 13, these two took all axes from `axis` on as one.
    "LogSoftmax-11": lambda x, axis=1: x.flatten(axis).log_softmax(-1).reshape(x.shape),
    "Softmax-11": lambda x, axis=1: x.flatten(axis).softmax(-1).reshape(x.shape),
}
