"""Adam, with orthogonalised momentum (Muon; Jordan et al. 2024) for a network's weight matrices.

`torch.optim.Muon` takes no convolutions and works in bfloat16, which is slow on most processors.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ADAM_STEP_RMS = 0.2  # matched, so that one learning rate serves both


class Muon(Optimizer):
    """Steps along the momentum with all its singular values brought near 1."""

    def __init__(self, matrices: list[Tensor]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            update = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            step = group["lr"] * _ADAM_STEP_RMS * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(update.reshape(weight.shape), alpha=step)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly U Vᵀ, where `matrix` is U S Vᵀ."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def optimisers(name: str, network: nn.Module, head: nn.Module) -> list[Optimizer]:
    """ "adam" for all weights, or "muon" for the network's layers and Adam for the rest."""
    layers = nn.Linear | nn.Conv1d | nn.Conv2d
    matrices = [layer.weight for layer in network.modules() if name == "muon" and isinstance(layer, layers)]
    rest = [p for p in (*network.parameters(), *head.parameters()) if all(p is not m for m in matrices)]
    return [Adam(rest, betas=(0.9, 0.99), fused=True), *([Muon(matrices)] if matrices else [])]
