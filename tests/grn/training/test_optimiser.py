import copy

import numpy as np
import pytest
import torch

from rfgrn.grn.training.optimiser import Optimiser, orthogonalised


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_orthogonalising_approaches_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, vt = np.linalg.svd(matrix.numpy(), full_matrices=False)
    np.testing.assert_allclose(u.T @ orthogonalised(matrix).numpy() @ vt.T, np.eye(20), atol=0.35)


def test_adam_takes_the_steps_of_torchs_own():
    ours, x = torch.nn.Linear(5, 3), torch.linspace(-1, 2, 20).reshape(4, 5)
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser("adam", ours, torch.nn.Identity())
    reference = torch.optim.Adam(theirs.parameters(), lr=0.1, betas=(0.9, 0.99))
    for _ in range(5):
        for layer in (ours, theirs):
            layer.zero_grad()
            layer(x).square().sum().backward()
        optimiser.step(0.1)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
