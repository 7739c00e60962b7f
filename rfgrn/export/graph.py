"""An ONNX graph under construction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from rfgrn import __version__

_OPSET = 18


class Value(str):
    """The name of a tensor in the graph."""


class Graph:
    """Nodes in the order that they run. A node or a constant that comes again is stored once."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="rfgrn")
        self._known: dict[bytes, Value] = {}

    def input(self, name: str, shape: tuple[int, ...]) -> Value:
        """A float32 batch of any size, with examples of `shape`."""
        self._graph.input.append(_batch_of(name, np.dtype("float32"), shape))
        return Value(name)

    def output(self, name: str, value: Value, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        """Give `value` out under `name`."""
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_batch_of(name, dtype, shape))

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """An operator's output. Its inputs are values, traced tensors or constants."""
        return self.add_many(1, operator, *inputs, **attributes)[0]

    def add_many(self, n_outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """`add` for an operator with several outputs."""
        node = helper.make_node(operator, [self._value(item) for item in inputs], [], **attributes)
        stem, is_new = self._name(node)
        outputs = [stem, *(Value(f"{stem}_{index}") for index in range(1, n_outputs))]
        if is_new:
            node.name = stem  # older runtimes cannot fuse nameless nodes
            node.output.extend(outputs)
            self._graph.node.append(node)
        return outputs

    def cast(self, value: Any, dtype: torch.dtype) -> Value:
        """`value` in another type."""
        return self.add(
            "Cast", value, to=helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)
        )

    def serialised(self, metadata: Mapping[str, str]) -> bytes:
        """The contents of an ONNX file."""
        model = helper.make_model_gen_version(
            self._graph,
            opset_imports=[helper.make_opsetid("", _OPSET)],
            producer_name="rfgrn",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(metadata))
        return model.SerializeToString()

    def _value(self, item: Any) -> Value:
        item = getattr(item, "value", item)
        if isinstance(item, Value):
            return item
        constant = numpy_helper.from_array(
            item.detach().numpy() if isinstance(item, Tensor) else np.array(item)
        )
        constant.name, is_new = self._name(constant)
        if is_new:
            self._graph.initializer.append(constant)
        return Value(constant.name)

    def _name(self, part: onnx.NodeProto | onnx.TensorProto) -> tuple[Value, bool]:
        count = len(self._known)
        return self._known.setdefault(part.SerializeToString(), Value(f"v{count}")), len(self._known) > count


def _batch_of(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), ["batch", *shape])
