"""A graph on ONNX Runtime: the reference for its translation, and the stand-in where there is none."""

from functools import cache, cached_property
from threading import Timer
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.export.runtime import InferenceSession, RunOptions, SessionOptions, onnxruntime

MOST_TRIAL_SECONDS = 60
MOST_TRIAL_BYTES = 4 * 2**30


class Runner(nn.Module):
    """The outputs of a serialised model for one batch, without gradients."""

    def __init__(self, contents: bytes) -> None:
        super().__init__()
        self.contents = contents

    def forward(self, x: Tensor) -> list[Tensor]:
        """`x` has the graph's own type. The outputs go to its device."""
        return [torch.from_numpy(out).to(x.device) for out in _run(self._session, x.numpy(force=True), None)]

    @cached_property
    def _session(self) -> InferenceSession:
        return _open(self.contents, SessionOptions())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_session"}


class LimitedRunner:
    """For a graph's first run, since a file of a few bytes can loop for ever or ask for all the memory."""

    def __init__(self, contents: bytes) -> None:
        _register_limited_memory()
        options = SessionOptions()
        options.add_session_config_entry("session.use_env_allocators", "1")
        # The optimiser computes constants outside both limits.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = _open(contents, options)

    def output_shapes(self, x: np.ndarray) -> dict[str, tuple[int, ...]]:
        """The shape of every output for the batch `x`. Past a limit, raises TimeoutError or MemoryError."""
        options = RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        timer = Timer(MOST_TRIAL_SECONDS, setattr, (options, "terminate", True))
        timer.start()
        try:
            outputs = _run(self._session, x, options)
        except Exception as error:  # ONNX Runtime's errors share no other base
            if options.terminate:
                raise TimeoutError from error
            if "Available memory" in str(error):
                raise MemoryError from error
            raise
        finally:
            timer.cancel()
        return {spec.name: out.shape for spec, out in zip(self._session.get_outputs(), outputs, strict=True)}


@cache
def _register_limited_memory() -> None:
    """Only sessions that ask for this allocator get it."""
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT),
        onnxruntime.OrtArenaCfg({"max_mem": MOST_TRIAL_BYTES}),
    )


def _open(contents: bytes, options: SessionOptions) -> InferenceSession:
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # its errors reach us as exceptions
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return InferenceSession(contents, options, ["CPUExecutionProvider"], enable_fallback=False)


def _run(session: InferenceSession, x: np.ndarray, options: RunOptions | None) -> list[np.ndarray]:
    return session.run(None, {session.get_inputs()[0].name: x}, options)
