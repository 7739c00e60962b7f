"""The pretend GPU refuses what CUDA refuses. On a machine with a GPU, these tests check the rules too."""

import numpy as np
import pytest
import torch

FAULTS = {
    "a tensor made without a device": lambda x: x + torch.ones(3),
    "a view": lambda x: torch.cat([x[:1].detach(), torch.ones(1)]),
    "a module left behind": lambda x: torch.nn.Linear(3, 1)(x),
    "a gradient": lambda x: torch.autograd.grad(x.requires_grad_().sum(), x)[0] * torch.ones(3),
    "in place": lambda x: torch.ones(3).add_(x),
    "indexing the CPU": lambda x: torch.ones(3)[x > 0],
    "a CPU generator": lambda x: torch.rand(3, generator=torch.Generator(), device=x.device),
    "a GPU generator": lambda x: torch.rand(3, generator=torch.Generator(x.device)),
    "numpy": lambda x: x.double().numpy(),
    "asarray": np.asarray,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_device_fault_is_refused(gpu, fault):
    with pytest.raises((RuntimeError, TypeError), match=r"cuda|cpu"):
        FAULTS[fault](torch.ones(3, device=gpu))


def test_sound_code_keeps_its_values(gpu):
    source = torch.arange(3.0)
    x = source.to(gpu)[torch.tensor([2, 0])] * torch.tensor(2.0)
    assert x.is_cuda and not source.is_cuda and x.cpu().numpy().tolist() == [4, 0]
