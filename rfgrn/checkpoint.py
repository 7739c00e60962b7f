"""Finished work on disk, so that an interrupted job resumes.

Importing this loads neither NumPy nor torch, since the command line and scoring start without them.
"""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rfgrn import __version__
from rfgrn.errors import InputError
from rfgrn.files import atomic_write

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

type Tensors = dict[str, Tensor]

_SUFFIX = ".checkpoint"


class ResultStore[R](ABC):
    """Named results, each in a file of a folder, or nowhere if the folder is None.

    File names carry a hash of `settings` and `arrays`, which are all that decides the work, so a run never
    resumes from another's. A subclass says how a result is written.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, settings: object, *arrays: np.ndarray) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self.key = fingerprint(settings, *arrays)

    def narrowed(self, settings: object, *arrays: np.ndarray) -> Self:
        """The same folder, for work that depends on more."""
        other = copy.copy(self)
        other.key = fingerprint((self.key, settings), *arrays)
        return other

    def load(self, name: str) -> R | None:
        """What was saved under `name`, if anything."""
        path = self._path(name)
        return self._read(path) if path and path.exists() else None

    def save(self, name: str, result: R) -> None:
        """Replace what is under `name`."""
        if path := self._path(name):
            with atomic_write(path) as file:
                file.write(self._encoded(result))

    def once(self, name: str, compute: Callable[[], R]) -> R:
        """The result of `compute`, from disk if an earlier run got that far."""
        result = self.load(name)
        if result is None:
            self.save(name, result := compute())
        return result

    @abstractmethod
    def _read(self, path: Path) -> R | None: ...

    @abstractmethod
    def _encoded(self, result: R) -> bytes: ...

    def _path(self, name: str) -> Path | None:
        return self.folder and self.folder / f"{self.key}-{name}{_SUFFIX}"


class Checkpoint(ResultStore[Tensors]):
    """A store of named sets of tensors, for training, sweeps and the paper's experiments."""

    def _read(self, path: Path) -> Tensors:
        import safetensors.torch

        try:
            return safetensors.torch.load(path.read_bytes())
        except safetensors.SafetensorError as error:
            raise InputError(f"{path}: is a damaged checkpoint; delete it and run again") from error

    def _encoded(self, result: Tensors) -> bytes:
        return serialised(result)


def fingerprint(settings: object, *arrays: np.ndarray) -> str:
    """A short hash of these and the release."""
    digest = sha256(ascii((__version__, settings)).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def has_checkpoints(folder: Path) -> bool:
    """Whether `folder` holds work to resume."""
    return any(folder.glob(f"*{_SUFFIX}"))


def discard_checkpoints(folder: Path) -> None:
    """Delete the checkpoints in `folder`, whole or half written, and the folder if it holds nothing else.

    Other ranks may be doing the same.
    """
    folder = folder.expanduser()
    with suppress(OSError):
        for path in [*folder.glob(f"*{_SUFFIX}"), *folder.glob(".*.partial")]:
            path.unlink(missing_ok=True)
        folder.rmdir()


def serialised(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    """The bytes of a safetensors file."""
    import safetensors.torch

    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, metadata)


def under(prefix: str, tensors: Tensors) -> Tensors:
    """`tensors`, renamed to ``prefix.name``."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def within(prefix: str, tensors: Tensors) -> Tensors:
    """The inverse of `under`: the tensors with that prefix, without it."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
