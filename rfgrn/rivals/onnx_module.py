"""Someone else's ONNX classifier as a torch module."""

import torch
from torch import Tensor, nn

from rfgrn.attacks.model import full_batches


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
