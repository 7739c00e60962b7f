"""Changes to a frame that keep its class."""

import torch
from torch import Tensor


def augment(frames: Tensor, generator: torch.Generator) -> Tensor:
    """Give each frame a random carrier phase, and play half of them backwards.

    A reversed frame is also conjugated, which keeps its spectrum and so the side of a sideband.
    """
    turn, coin = torch.rand(2, len(frames), 1, generator=generator).to(frames.device)
    iq = torch.complex(*frames.unbind(1))
    iq = torch.where(coin < 0.5, iq, iq.flip(1).conj()) * torch.exp(2j * torch.pi * turn)
    return torch.stack([iq.real, iq.imag], dim=1)
