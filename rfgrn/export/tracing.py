"""Converting a model to ONNX by running it on tensors that record each operation in a graph.

`torch.onnx.export` lacks much of the blind receiver's complex arithmetic, and it spends tens of milliseconds
on each operation, of which the receiver has thousands.
"""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rfgrn.export.operators import COMPLEX, OPERATORS, REWRITES, Graph, Value, is_complex
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.model import Model
from rfgrn.radio.tuning import OVERSAMPLING, PASSBAND

_TRACED_BATCH = 2  # a batch of one would pass for an axis to broadcast


class _Traced(Tensor):
    """A shape and a type without values. In inference mode, torch leaves its larger operations whole."""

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


class Real(_Traced):
    """A value in a graph, with the shape and type of `like`."""

    graph: Graph
    value: Value

    def __new__(cls, graph: Graph, value: Value, like: Tensor) -> Real:
        tensor: Any = Tensor._make_wrapper_subclass(cls, like.shape, dtype=like.dtype)
        tensor.graph, tensor.value = graph, value
        return tensor


class _Complex(_Traced):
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


# A model's inputs, outputs and metadata in ONNX.


@torch.inference_mode()
def as_onnx(model: Model) -> bytes:
    """The contents of the ONNX file of a model on the CPU."""
    classifier, graph = model.classifier, Graph()
    examples = graph.input(classifier.kind.name, classifier.shape)
    log_posteriors: Any
    log_posteriors, best = _decide(
        classifier, Real(graph, examples, torch.empty(_TRACED_BATCH, *classifier.shape))
    )

    labels, row = _labels(model.classes), (len(model.classes),)
    graph.output("probabilities", graph.add("Exp", log_posteriors), np.dtype("float32"), row)
    graph.output("log_probabilities", log_posteriors.value, np.dtype("float32"), row)
    graph.output("label", graph.add("Gather", labels, best), labels.dtype, ())
    return graph.serialised({key: json.dumps(value) for key, value in _metadata(model).items()})


def _decide(classifier: Classifier, examples: Tensor) -> tuple[Tensor, Tensor]:
    """Log posteriors and the best class. A graph cannot refuse an example, so a bad one gets NaN and -1."""
    flat = examples.flatten(1)
    bad = (flat * 0).isnan().any(1)
    if not classifier.kind.may_be_zero:
        bad = bad | (flat.abs().amax(1) == 0)
    log_posteriors = classifier(flat.masked_fill(bad[:, None], 1).view(examples.shape))
    return log_posteriors.masked_fill(bad[:, None], torch.nan), log_posteriors.argmax(1).masked_fill(bad, -1)


def _labels(classes: list[Any]) -> np.ndarray:
    """The classes, and last the label of a bad example."""
    if isinstance(classes[0], str):
        return np.array([*classes, ""], dtype=object)
    return np.array([*classes, min(0, *classes) - 1])


def _metadata(model: Model) -> dict[str, Any]:
    """The classes, and how to prepare frames."""
    if not model.classifier.kind.is_iq:
        return {"classes": model.classes}
    rate = {"samples_per_symbol": None if model.origin.symbol_guessed else model.origin.samples_per_symbol}
    if not model.classifier.kind.has_symbol_length:
        rate = {"oversampling": OVERSAMPLING, "passband": PASSBAND}
    return {"classes": model.classes, "short_frames": "pad" if model.classifier.pads else "repeat", **rate}
