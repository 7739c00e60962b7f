import warnings

import numpy as np
import torch
from onnx.backend.test.case.node import collect_testcases

from rfgrn.rivals.onnx_module import Program
from rfgrn.rivals.operators import OPERATORS

TYPES = ("float32", "float64", "int32", "int64", "bool")
# Uses that no classifier makes, and that a check at load would catch.
LEFT_OUT = (
    "gemm_linear",
    "gemm_high_rank",
    "negative_pad",
    "_mask",
    "training_dropout",
    "maxpool_with_argmax",
)


def plain_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        inputs, outputs = case.data_sets[0]
        if all(str(getattr(array, "dtype", "")) in TYPES for array in [*inputs, *outputs]):
            yield case, *([torch.from_numpy(np.array(array)) for array in part] for part in (inputs, outputs))


def test_every_operator_gives_the_standards_own_answers():
    passed = set()
    for case, inputs, expected in plain_cases():
        graph = case.model.graph
        if any(word in case.name for word in LEFT_OUT):
            continue
        if graph.node[0].op_type == "LayerNormalization":
            del graph.output[1:], expected[1:]  # statistics for training
        try:
            found = Program(graph, case.model.opset_import[0].version)(*inputs)
        except NotImplementedError:
            continue
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5, equal_nan=True, msg=case.name)
        passed.update(node.op_type for node in graph.node)
    assert set(OPERATORS) - passed == {"LogSoftmax-11", "Softmax-11"}  # see test_onnx_graphs.py
