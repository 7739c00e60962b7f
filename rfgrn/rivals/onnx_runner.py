"""A graph on ONNX Runtime: the reference for its translation, and the stand-in where there is none."""

from functools import cached_property
from threading import Timer
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.export.runtime import InferenceSession, RunOptions, SessionOptions

MOST_TRIAL_SECONDS = 60


class Runner(nn.Module):
    """Takes one batch in the graph's own type, and gives the `output` without gradients."""

    def __init__(self, contents: bytes) -> None:
        super().__init__()
        self.contents = contents
        self.output = ""

    def forward(self, x: Tensor) -> list[Tensor]:
        """The one output, on the device of `x`."""
        [scores] = self._run([self.output], x.numpy(force=True), None)
        return [torch.from_numpy(scores).to(x.device)]

    def output_shapes(self, x: np.ndarray) -> dict[str, tuple[int, ...]]:
        """The shape of every output for `x`. A graph that loops for ever is stopped."""
        names, options = [output.name for output in self._session.get_outputs()], RunOptions()
        timer = Timer(MOST_TRIAL_SECONDS, setattr, (options, "terminate", True))
        timer.start()
        try:
            return {name: out.shape for name, out in zip(names, self._run(names, x, options), strict=True)}
        finally:
            timer.cancel()
            if options.terminate:
                raise TimeoutError

    def _run(self, names: list[str], x: np.ndarray, options: RunOptions | None) -> list[np.ndarray]:
        return self._session.run(names, {self._session.get_inputs()[0].name: x}, options)

    @cached_property
    def _session(self) -> InferenceSession:
        options = SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # its errors reach us as exceptions
        options.add_session_config_entry("session.load_model_format", "ONNX")
        return InferenceSession(self.contents, options, ["CPUExecutionProvider"], enable_fallback=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_session"}
