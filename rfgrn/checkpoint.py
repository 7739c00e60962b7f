"""Finished work on disk, so that an interrupted training resumes."""

import copy
import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from rfgrn import __version__
from rfgrn.errors import InputError
from rfgrn.files import atomic_write

Tensors = dict[str, Tensor]


class Checkpoint:
    """Named sets of tensors in a folder, or nowhere if the folder is None.

    File names carry a hash of all that decides the training, so a run never resumes from another's work.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, settings: object, *arrays: np.ndarray) -> None:
        self._folder = None if folder is None else Path(folder).expanduser()
        self.key = fingerprint(settings, *arrays)

    def narrowed(self, settings: object, *arrays: np.ndarray) -> Self:
        """The same folder, for work that depends on more."""
        other = copy.copy(self)
        other.key = fingerprint((self.key, settings), *arrays)
        return other

    def load(self, name: str) -> Tensors | None:
        """What was saved under `name`, if anything."""
        path = self._path(name)
        if path is None or not path.exists():
            return None
        try:
            return safetensors.torch.load(path.read_bytes())
        except SafetensorError as error:
            raise InputError(f"{path}: is a damaged checkpoint; delete it and run again") from error

    def save(self, name: str, tensors: Tensors) -> None:
        """Replace what is under `name`."""
        if path := self._path(name):
            with atomic_write(path) as file:
                file.write(serialised(tensors))

    def once(self, name: str, compute: Callable[[], Tensors]) -> Tensors:
        """The result of `compute`, from disk if an earlier run got that far."""
        tensors = self.load(name)
        if tensors is None:
            self.save(name, tensors := compute())
        return tensors

    def _path(self, name: str) -> Path | None:
        return None if self._folder is None else self._folder / f"{self.key}-{name}.checkpoint"


def fingerprint(settings: object, *arrays: np.ndarray) -> str:
    """A short hash of these and the release."""
    digest = sha256(repr((__version__, settings)).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def discard_checkpoints(folder: Path) -> None:
    """Delete the checkpoints in `folder`, and the folder too if it holds nothing else.

    Other ranks may be doing the same.
    """
    folder = folder.expanduser()
    with suppress(OSError):
        for path in folder.glob("*.checkpoint"):
            path.unlink(missing_ok=True)
        folder.rmdir()


def serialised(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    """The bytes of a safetensors file."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, metadata)


def under(prefix: str, tensors: Tensors) -> Tensors:
    """`tensors`, renamed to ``prefix.name``."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def within(prefix: str, tensors: Tensors) -> Tensors:
    """The inverse of `under`: the tensors with that prefix, without it."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
