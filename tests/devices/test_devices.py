import pytest
import torch

from rfgrn import InputError
from rfgrn.devices import choose_device

BUILD = ["sm_75", "sm_80", "sm_90a", "sm_100"]


@pytest.fixture
def machine(monkeypatch):
    def machine(targets, *capabilities):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: targets)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capabilities[index or 0])

    return machine


@pytest.mark.parametrize(
    ("targets", "capabilities", "chosen"),
    [
        (BUILD, [(8, 9)], "cuda"),
        (BUILD, [(9, 0)], "cuda"),
        (BUILD, [(6, 1)], "cpu"),
        (BUILD, [(7, 0)], "cpu"),
        (BUILD, [(9, 1)], "cpu"),
        (BUILD, [(12, 0)], "cpu"),
        ([*BUILD, "compute_100"], [(12, 0)], "cuda"),
        (BUILD, [(5, 0), (10, 3)], "cuda:1"),
        (["gfx90a", "gfx1100"], [(11, 0)], "cuda"),
    ],
)
def test_the_default_is_a_gpu_that_torch_is_built_for(machine, targets, capabilities, chosen):
    machine(targets, *capabilities)
    assert choose_device(None) == torch.device(chosen)


def test_another_gpu_is_refused_by_name(machine):
    machine(BUILD, (6, 1))
    with pytest.raises(InputError, match="not built for the GPU 'cuda'; use cpu"):
        choose_device("cuda")
