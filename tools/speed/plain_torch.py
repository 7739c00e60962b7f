"""The paper's network as a torch user would train and run it."""

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.nets.paper import paper_cnn


def network(length: int, n_classes: int) -> nn.Module:
    """Untrained, with a softmax's logits."""
    return nn.Sequential(paper_cnn(length), nn.Linear(32, n_classes))


def unit_range(x: np.ndarray, like: np.ndarray) -> Tensor:
    """The paper's scaling, by the extremes of the training frames."""
    return torch.as_tensor((x - like.min()) / np.ptp(like))


def train(x: Tensor, y: Tensor, *, epochs: int, batch_size: int) -> nn.Module:
    """Adam on shuffled batches, with no validation or checkpoints."""
    model = network(x.shape[2], int(y.max()) + 1)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(batch_size):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()
    return model.eval()


@torch.inference_mode()
def probabilities(model: nn.Module, x: Tensor, batch_size: int) -> Tensor:
    """Of shape (n, n_classes)."""
    return torch.cat([model(batch).softmax(1) for batch in x.split(batch_size)])
