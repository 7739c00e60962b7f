"""Which of a graph's tensors are a classifier's input and its scores, and what the classes are."""

import re
from math import prod

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from rfgrn.errors import InputError
from rfgrn.rivals.classes import listed
from rfgrn.rivals.program import needed_nodes

MOST_VALUES = 2**24  # in the smallest batch that the graph takes
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_CLASS_KEYS = ("classes", "class_names", "labels", "id2label", "names")
_MOST_CHARACTERS = 2**21  # of class names
_SCORE_NAMES = ("logit", "log.?prob", "prob|softmax")  # best first: probabilities saturate


def graph_input(graph: GraphProto) -> tuple[np.dtype, tuple[int | None, ...]]:
    """The type and the shape, batch first, of the one input. A free axis is None."""
    weights = {stored.name for stored in graph.initializer}
    inputs = [value.type.tensor_type for value in graph.input if value.name not in weights]
    if len(inputs) != 1:
        raise InputError(f"takes {len(inputs)} inputs; export it with one, the batch of examples")
    if inputs[0].elem_type not in _FLOATS:
        raise InputError("does not take floating-point numbers; export it with a float32 input")
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in inputs[0].shape.dim)
    if len(shape) < 2:
        raise InputError("does not state its input's shape; export it with the axes (batch, ...)")
    if prod(filter(None, shape)) > MOST_VALUES:
        raise InputError(f"takes over {MOST_VALUES:,} values at once; export it with a free batch size")
    return helper.tensor_dtype_to_np_dtype(inputs[0].elem_type), shape


def keep_possible_scores(graph: GraphProto) -> None:
    """Drop the outputs that are not floats, and give a final softmax as its logarithm.

    A confident softmax rounds to 0 and 1, and its gradient to zero, which would pass for robustness.
    """
    outputs = [value for value in graph.output if value.type.tensor_type.elem_type in _FLOATS]
    if not outputs:
        raise InputError("gives no class scores; export it with its logits or probabilities as an output")
    for output in outputs:
        last = [node for node in needed_nodes(graph, [output.name]) if node.op_type != "Identity"][-1:]
        if last and last[0].op_type == "Softmax":
            output.name = f"log {output.name}"
            graph.node.append(helper.make_node("LogSoftmax", last[0].input, [output.name]))
            graph.node[-1].attribute.extend(last[0].attribute)
    graph.ClearField("output")
    graph.output.extend(outputs)


def choose_scores(graph: GraphProto, shapes: dict[str, tuple[int, ...]], batch: int, n_classes: int) -> str:
    """The output that holds class scores, from the shapes for a `batch`. `n_classes` is 0 if unknown."""
    widths = {name: _width(shape, batch) for name, shape in shapes.items()}
    names = [name for name, width in widths.items() if width > 1]
    if not names:
        raise InputError("is not a classifier: no output has the shape (batch, classes); export one that has")
    names = [name for name in names if widths[name] == n_classes] or names
    for pattern in _SCORE_NAMES:
        names = [name for name in names if re.search(pattern, name, re.IGNORECASE)] or names
    # Features come before the scores that are computed from them.
    earlier = {name for node in needed_nodes(graph, names) for name in node.input}
    names = [name for name in names if name not in earlier]
    if len(names) != 1:
        raise InputError(
            f"any of the outputs {names[:4]} could be the class scores; name the right one 'logits'"
        )
    return names[0]


def _width(shape: tuple[int, ...], batch: int) -> int:
    """The scores per example, or 0 for a shape that is not a row for each. Axes of size one do not count."""
    *rows, width = [size for size in shape if size != 1] or [0]
    return width if rows == [batch] * (batch > 1) else 0


def stated_classes(model: ModelProto) -> list[str] | None:
    """The class names in the metadata, if it has any."""
    metadata = {str(entry.key).lower(): str(entry.value) for entry in model.metadata_props}
    texts = (metadata.get(key, "") for key in _CLASS_KEYS)
    return next(filter(None, (listed(text) for text in texts if len(text) <= _MOST_CHARACTERS)), None)
