"""Networks whose first stage has no weights."""

from torch import Tensor, nn


class Staged(nn.Module):
    """Fixed expert features of a frame, then learned layers.

    The features ignore what augmentation changes, so a training without attacks computes them once.
    They also ignore trailing zeros, so a short frame is padded rather than repeated.
    """

    def __init__(self, fixed: nn.Module, learned: nn.Module, n_expert: int) -> None:
        super().__init__()
        self.fixed, self.learned, self.n_expert = fixed, learned, n_expert

    def forward(self, frames: Tensor) -> Tensor:
        """Unit-power frames, (n, 2, length), to features."""
        return self.learned(self.fixed(frames))
