"""Trying a graph on random examples: first on ONNX Runtime, and then its translation against that."""

import re
from math import prod

import numpy as np
import torch
from onnx import ModelProto, inliner
from torch import Tensor

from rfgrn.errors import InputError
from rfgrn.rivals.agreement import agree
from rfgrn.rivals.onnx_module import OnnxModule
from rfgrn.rivals.onnx_runner import MOST_TRIAL_BYTES, MOST_TRIAL_SECONDS, LimitedRunner, Runner
from rfgrn.rivals.onnx_signature import (
    MOST_VALUES,
    choose_scores,
    graph_input,
    keep_possible_scores,
    stated_classes,
)
from rfgrn.rivals.program import STANDARD_DOMAINS, Program

_FREE_SIZES = (128, 224, 1024, 32, 2)  # tried in turn for the free axes of an example
_FREE_BATCH = 3
_GAINS = (1, 0.01, 0.3, 0.1, 1, 0.01, 0.3, 0.1)  # one for each example: RadioML 2016's frames are near 0.01


def checked_module(model: ModelProto) -> OnnxModule:
    """The translation if it passes its trials, and otherwise the graph on ONNX Runtime. Changes `model`."""
    try:
        reference, examples = _on_runtime(model)
        expected, regrouped = reference(examples), reference(examples[3:].flip(0)).flip(0)
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise InputError(
            f"ONNX Runtime cannot run it ({_one_line(error)}); "
            "export it again, with standard operators and examples of a fixed size"
        ) from error
    if not expected.isfinite().any():
        raise InputError("gives no finite scores; check its weights and export it again")
    if not agree(regrouped, expected[3:], reference.dtype):
        raise InputError(
            "its scores depend on chance or on the rest of the batch; "
            "export it in evaluation mode, or with a batch of one"
        )
    try:
        return _in_torch(model, reference, examples, expected)
    except NotImplementedError as error:
        reference.without_gradients = _one_line(error)
    except Exception as error:  # whatever torch makes of a strange graph, ONNX Runtime has run it
        reference.without_gradients = f"its translation fails ({_one_line(error)})"
    return reference


def _on_runtime(model: ModelProto) -> tuple[OnnxModule, Tensor]:
    """The graph on ONNX Runtime, and examples that it takes. Leaves the scores as `model`'s only output."""
    graph, classes = model.graph, stated_classes(model)
    dtype, shape = graph_input(graph)
    keep_possible_scores(graph)
    for node in graph.node:
        if node.op_type == "Dropout":  # torch's exporter leaves it on unless the module was told otherwise
            del node.input[2:]
    batch, shapes = _first_run(model, dtype, shape)
    name = choose_scores(graph, shapes, len(batch), len(classes or ()))
    width = prod(shapes[name]) // len(batch)
    if classes and len(classes) != width:
        raise InputError(f"names {len(classes)} classes but gives {width} scores; correct its metadata")
    scores = next(output for output in graph.output if output.name == name)
    graph.ClearField("output")
    graph.output.append(scores)

    batch_size = shape[0] or (1 if len(batch) == 1 else None)
    runner, torch_dtype = Runner(model.SerializeToString()), torch.from_numpy(batch).dtype
    module = OnnxModule(runner, torch_dtype, batch_size, shape[1:], classes, "it is not translated")
    return module, torch.from_numpy(_examples((len(_GAINS), *batch.shape[1:]), np.dtype("float32")))


def _first_run(
    model: ModelProto, dtype: np.dtype, shape: tuple[int | None, ...]
) -> tuple[np.ndarray, dict[str, tuple[int, ...]]]:
    """A batch that the graph takes, and its outputs' shapes. Some call the batch free and take only one."""
    trials = dict.fromkeys(
        (shape[0] or count, *(size or free for size in shape[1:]))
        for count in (_FREE_BATCH, 1)
        for free in _FREE_SIZES
    )
    runner, failures = LimitedRunner(model.SerializeToString()), []
    for trial in (trial for trial in trials if prod(trial) <= MOST_VALUES):
        batch = _examples(trial, dtype)
        try:
            return batch, runner.output_shapes(batch)
        except TimeoutError, MemoryError:
            raise InputError(
                f"needs over {MOST_TRIAL_SECONDS} s or {MOST_TRIAL_BYTES >> 30} GiB for a trial batch; "
                "pass the torch module from Python instead"
            ) from None
        except Exception as error:
            failures.append(error)
    raise failures[0] if failures else ValueError("it has too many free axes")


def _examples(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Noise at several gains. Every other example is positive, as an image is."""
    noise = np.random.default_rng(0).uniform(-1, 1, shape)
    noise[::2] = np.abs(noise[::2])
    return np.ascontiguousarray((noise.T * np.resize(_GAINS, len(noise))).T, dtype)


@torch.inference_mode(False)
@torch.enable_grad()
def _in_torch(model: ModelProto, reference: OnnxModule, examples: Tensor, expected: Tensor) -> OnnxModule:
    opset = next((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), 0)
    program = Program((inliner.inline_local_functions(model) if model.functions else model).graph, opset)
    dtype = torch.promote_types(reference.dtype, torch.float32)
    module = OnnxModule(program, dtype, reference.batch_size, reference.input_shape, reference.classes)
    examples = examples.clone().requires_grad_()
    scores = module(examples)
    if not agree(scores.detach(), expected, reference.dtype):
        raise NotImplementedError("its translation gives other scores than ONNX Runtime")
    if scores.requires_grad:
        # A sum, since a gradient handed to `backward` makes torch import SymPy.
        (scores * torch.randn(scores.shape, generator=torch.Generator().manual_seed(0))).sum().backward()
    if examples.grad is None or not examples.grad.any():
        raise NotImplementedError("its gradient is zero")
    if not examples.grad[expected.isfinite().all(1)].isfinite().all():
        raise NotImplementedError("its gradient is not finite")
    return module


def _one_line(error: Exception) -> str:
    """The end of a library's message, where the cause is, without characters that a terminal would obey."""
    words = re.sub(r"[^!-~]+", " ", str(error)[-1000:]).strip()
    return words if len(words) < 160 else f"... {words[-160:].split(maxsplit=1)[-1]}"
