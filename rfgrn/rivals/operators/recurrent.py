"""LSTM, GRU and RNN layers, on torch's fused kernels. Sequences have the shape (time, batch, features)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rfgrn.rivals.operators.values import Table, is_mapped

# (sequence, states of shape (1, batch, hidden), weights) to (outputs, *last states)
_Kernel = Callable[[Tensor, list[Tensor], list[Tensor]], tuple[Tensor, ...]]


@dataclass(frozen=True)
class _Cell:
    kernel: _Kernel
    gates: list[int]  # ONNX's gates in torch's order
    activations: list[str]
    n_states: int = 1


def _fused(kernel: Callable[..., tuple[Tensor, ...]], x: Tensor, states: Any, weights: list[Tensor]) -> Any:
    training = torch.is_grad_enabled()  # there is no dropout, and cuDNN gives gradients only in training
    return kernel(x, states if len(states) > 1 else states[0], weights, True, 1, 0.0, training, False, False)


def _reset_first_gru(x: Tensor, states: list[Tensor], weights: list[Tensor]) -> tuple[Tensor, ...]:
    """The GRU of Cho et al., which resets the state before its product. Torch has only the other."""
    w, r, w_bias, r_bias = weights
    h, outputs = states[0][0], []
    r_gates, r_new = r.T.split(2 * h.shape[1], 1)
    for driven in x @ w.T + w_bias + r_bias:
        gates, new = driven.split(2 * h.shape[1], 1)
        reset, update = (gates + h @ r_gates).sigmoid().chunk(2, 1)
        h = torch.lerp((new + (reset * h) @ r_new).tanh(), h, update)
        outputs.append(h)
    return torch.stack(outputs), h[None]


class _OverBatches(torch.autograd.Function):
    """The fused kernels have no rule for `torch.vmap`. This one joins the mapped batches into one."""

    @staticmethod
    def setup_context(*unused: Any) -> None:  # type: ignore[override]
        """Autograd sees only what `vmap` calls."""

    @staticmethod
    def vmap(info: Any, axes: Any, kernel: Callable[..., tuple[Tensor, ...]], *tensors: Tensor) -> Any:
        count = info.batch_size
        x, *states = (
            (tensor[:, None].expand(-1, count, -1, -1) if axis is None else tensor.movedim(axis, 1)).flatten(
                1, 2
            )
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        )
        return tuple(output.unflatten(1, (count, -1)) for output in kernel(x, states)), 1


def _one_direction(
    cell: _Cell, x: Tensor, states: list[Tensor], weights: list[Tensor], backwards: bool
) -> Any:
    weights = [part.unflatten(0, (len(cell.gates), -1))[cell.gates].flatten(0, 1) for part in weights]
    x = x.flip(0) if backwards else x
    if any(map(is_mapped, (x, *states))):
        outputs, *states = _OverBatches.apply(lambda x, states: cell.kernel(x, states, weights), x, *states)
    else:
        outputs, *states = cell.kernel(x, states, weights)
    return (outputs.flip(0) if backwards else outputs)[:, None], *states


def _layer(
    cell: _Cell, x: Tensor, w: Tensor, r: Tensor, bias: Tensor | None = None, lengths: Tensor | None = None,
    h: Tensor | None = None, c: Tensor | None = None, peepholes: Tensor | None = None, *, hidden_size: int,
    direction: str = "forward", activations: list[str] | None = None, layout: int = 0, input_forget: int = 0,
) -> list[Tensor]:  # fmt: skip
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    unusual = activations and activations[: len(cell.activations) * len(w)] != cell.activations * len(w)
    ragged = lengths is not None and (lengths != len(x)).any()
    if unusual or ragged or layout or input_forget or (peepholes is not None and peepholes.any()):
        raise NotImplementedError("of an unusual kind")
    bias = w.new_zeros(len(w), 2 * w.shape[1]) if bias is None else bias
    zeros = w.new_zeros(len(w), x.shape[1], hidden_size)
    states = [zeros if state is None else state for state in (h, c)[: cell.n_states]]
    outputs, *last_states = zip(
        *(
            _one_direction(
                cell, x, [state[[at]] for state in states], [w[at], r[at], *bias[at].chunk(2)], flip
            )
            for at, flip in enumerate(backwards)
        ),
        strict=True,
    )
    return [torch.cat(outputs, 1) if len(w) > 1 else outputs[0], *map(torch.cat, last_states)]


def _gru(*inputs: Tensor, linear_before_reset: int = 0, **attributes: Any) -> list[Tensor]:
    kernel = partial(_fused, torch.gru) if linear_before_reset else _reset_first_gru
    return _layer(_Cell(kernel, [1, 0, 2], ["Sigmoid", "Tanh"]), *inputs, **attributes)


TABLE: Table = {
    "GRU": _gru,
    "LSTM": partial(_layer, _Cell(partial(_fused, torch.lstm), [0, 2, 3, 1], ["Sigmoid", "Tanh", "Tanh"], 2)),
    "RNN": partial(_layer, _Cell(partial(_fused, torch.rnn_tanh), [0], ["Tanh"])),
}
