"""Choosing where torch computes, and on how much at once."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rfgrn.errors import InputError

# Input values a batch. On a CPU the activations should stay in the cache; a GPU wants to be kept full.
_CPU_BATCH_VALUES, _GPU_BATCH_VALUES = 1 << 16, 1 << 21
_FEWEST = 32  # under this many examples, the cost of each call outweighs that of missing the cache
_MOST_EXCESS = 4  # times the usual values, to reach that many


def choose_device(name: str | None) -> torch.device:
    """The named device or, for None, a GPU if there is one that this torch can run on."""
    if name is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        gpus = map(torch.device, ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))])
        return next(filter(_has_kernels, gpus), torch.device("cpu"))
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = str(name).lower()
    if name not in usable and f"{name}:0" not in usable:
        raise InputError(f"device {name!r} is not available here; use {' or '.join(usable)}")
    device = torch.device(name)
    if device.type == "cuda" and not _has_kernels(device):
        raise InputError(
            f"the installed torch is not built for the GPU {name!r}; use cpu, or install a build that is"
        )
    return device


def _has_kernels(gpu: torch.device) -> bool:
    """By CUDA's rules: binary code runs on later GPUs of its major version, and PTX on all later ones.

    A suffix, as in sm_90a, ties code to its own GPU. Builds for other makers list no such targets.
    """
    targets = re.findall(r"(sm|compute)_(\d+)(\d)(a?)", " ".join(torch.cuda.get_arch_list()))
    if not targets:
        return True
    capability = torch.cuda.get_device_capability(gpu.index)
    for code, major, minor, tied in targets:
        target = int(major), int(minor)
        if capability == target or (
            capability > target and not tied and (code == "compute" or capability[0] == target[0])
        ):
            return True
    return False


def examples_per_batch(shape: tuple[int, ...], device: torch.device) -> int:
    """How many examples of this shape to give a model at once, outside training."""
    usual = (_CPU_BATCH_VALUES if device.type == "cpu" else _GPU_BATCH_VALUES) / math.prod(shape)
    return int(max(1, usual, min(_FEWEST, _MOST_EXCESS * usual)))


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For results that repeat: the number of torch's threads decides how its sums round."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
