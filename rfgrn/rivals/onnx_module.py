"""An external ONNX classifier as a torch module, so that autograd can follow its graph."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from onnx import AttributeProto, GraphProto, NodeProto, helper
from torch import Tensor, nn

from rfgrn.attacks.model import full_batches
from rfgrn.rivals.operators import OPERATORS, as_tensor

STANDARD_DOMAINS = ("", "ai.onnx")


class OnnxModule(nn.Module):
    """Class scores, of shape (batch, classes), for a batch of any size in the graph's own layout.

    The scores are the graph's own, except that a final softmax is given as its logarithm.

    Attributes
    ----------
    input_shape : tuple
        Of one example. A free axis is None.
    classes : list of str or None
        The label of each column, if the file's metadata has them.
    without_gradients : str or None
        Why the scores cannot be differentiated, if they cannot.
    """

    def __init__(
        self,
        graph: nn.Module,
        dtype: torch.dtype,
        batch_size: int | None,
        input_shape: tuple[int | None, ...],
        classes: list[str] | None,
        without_gradients: str | None = None,
    ) -> None:
        super().__init__()
        self.graph, self.dtype, self.batch_size = graph, dtype, batch_size
        self.input_shape, self.classes, self.without_gradients = input_shape, classes, without_gradients

    def forward(self, x: Tensor) -> Tensor:
        """float32 scores for `x`, of shape (batch, *input_shape)."""
        count, x = len(x), x.to(self.dtype)
        if self.batch_size is None:
            return self._scores(x)
        batches = full_batches(x, self.batch_size)
        if self.without_gradients:
            return torch.cat([self._scores(batch) for batch in batches])[:count]
        # The graph sees the batch size that it was exported with, while each kernel runs once for all.
        return torch.vmap(self._scores)(batches).flatten(0, 1)[:count]

    def _scores(self, batch: Tensor) -> Tensor:
        return self.graph(batch)[0].reshape(len(batch), -1).float()


class Program(nn.Module):
    """The nodes that a graph's outputs need, as a list of torch calls. Constants are folded here.

    Raises
    ------
    NotImplementedError
        Here or in a call, for an operator, or a use of one, that has no translation.
    """

    def __init__(self, graph: GraphProto, opset: int) -> None:
        super().__init__()
        stored = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [value.name for value in graph.input if value.name not in stored]
        self.outputs = [value.name for value in graph.output]
        steps = [_Step(node, opset) for node in needed_nodes(graph, self.outputs)]
        read = set(self.outputs).union(*(step.reads for step in steps))
        constants = {name: as_tensor(stored[name]) for name in read & stored.keys()}
        kept = []
        for step in steps:
            if step.reads <= constants.keys():
                constants.update(step(constants))
            else:
                kept.append(step)

        read_later = set(self.outputs)
        for step in reversed(kept):
            step.last_reads = step.reads - read_later
            read_later |= step.reads
        self.steps: Any = nn.ModuleList(kept)
        self.constant_names = sorted(read_later & constants.keys())
        for index, name in enumerate(self.constant_names):
            self.register_buffer(f"constant_{index}", constants[name])

    def forward(self, *inputs: Tensor, outer: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        """The graph's outputs. A subgraph also sees the `outer` graph's values."""
        values: dict[str, Any] = dict(outer or {})
        values.update(zip(self.constant_names, self._buffers.values(), strict=True))
        values.update(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            values.update(step(values))
            for name in step.last_reads:
                del values[name]
        return [values[name] for name in self.outputs]


class _Step(nn.Module):
    """One node. It holds its operator's name and not the function, so that it can be pickled."""

    def __init__(self, node: NodeProto, opset: int) -> None:
        super().__init__()
        if node.domain not in STANDARD_DOMAINS or node.op_type not in OPERATORS:
            raise NotImplementedError(f"the operator {node.op_type[:40]!r} is not translated")
        older = f"{node.op_type}-11"
        self.operator = older if opset < 13 and older in OPERATORS else node.op_type
        self.inputs, self.outputs = list(node.input), list(node.output)
        self.reads, self.last_reads = set(_reads(node)), set[str]()
        self.subgraphs = nn.ModuleDict(
            {a.name: Program(a.g, opset) for a in node.attribute if a.HasField("g")}
        )
        self.attributes = {a.name: _attribute(a) for a in node.attribute if not a.HasField("g")}
        if node.op_type == "Split":
            self.attributes["num_outputs"] = len(node.output)

    def forward(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The node's outputs, by name."""
        inputs = [values[name] if name else None for name in self.inputs]
        bodies = {name: partial(body, outer=values) for name, body in self.subgraphs.items()}
        try:
            outputs = OPERATORS[self.operator](*inputs, **self.attributes, **bodies)
        except (TypeError, LookupError, NotImplementedError) as error:
            raise NotImplementedError(
                f"this use of the operator {self.operator!r} is not translated"
            ) from error
        return dict(zip(self.outputs, [outputs] if isinstance(outputs, Tensor) else outputs, strict=False))


def needed_nodes(graph: GraphProto, outputs: Iterable[str]) -> list[NodeProto]:
    """The nodes that `outputs` are computed by, in the order that they run."""
    wanted, nodes = set(outputs), []
    for node in reversed(graph.node):
        if not wanted.isdisjoint(node.output):
            wanted.update(_reads(node))
            nodes.append(node)
    return nodes[::-1]


def _reads(node: NodeProto) -> Iterator[str]:
    """The node's inputs, and what its subgraphs take from outside them."""
    yield from filter(None, node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        read = {name for inner in graph.node for name in _reads(inner)} | {out.name for out in graph.output}
        made = {name for inner in graph.node for name in inner.output}
        yield from read - made - {value.name for value in graph.input} - {t.name for t in graph.initializer}


def _attribute(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.TENSOR:
            return as_tensor(attribute.t)
        case AttributeProto.STRING:
            return attribute.s.decode()
        case AttributeProto.STRINGS:
            return [text.decode() for text in attribute.strings]
    return helper.get_attribute_value(attribute)
