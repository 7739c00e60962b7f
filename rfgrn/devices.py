"""Choosing where torch computes."""

import torch

from rfgrn.errors import InputError


def choose_device(name: str | None) -> torch.device:
    """The named device or, for None, a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = str(name).lower()
    if name not in usable and f"{name}:0" not in usable:
        raise InputError(f"device {name!r} is not available here; use {' or '.join(usable)}")
    return torch.device(name)
