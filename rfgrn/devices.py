"""Choosing where torch computes."""

import numpy as np
import torch

from rfgrn.errors import InputError

# glibc hands a batch's activations back to the kernel at every step, and faulting them in again takes
# a quarter of the time. Freeing one untouched block of nearly 32 MiB raises its thresholds for good.
np.empty(2**25 - 2**16, np.uint8)


def choose_device(name: str | None) -> torch.device:
    """The named device or, for None, a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = str(name).lower()
    if name not in usable and f"{name}:0" not in usable:
        raise InputError(f"device {name!r} is not available here; use {' or '.join(usable)}")
    return torch.device(name)
