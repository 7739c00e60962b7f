"""A model that can be sent to any worker, and is loaded once in each."""

import hashlib
import os
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from rfgrn.errors import InputError
from rfgrn.grn.shipped import SHIPPED, model_path
from rfgrn.score.namer import Namer, load_namer
from rfgrn.score.startup import collector_paused, quick_switching

_PLAINLY_A_MODEL_BYTES = 1 << 26  # a larger file is checked before it is read whole
_STARTING = threading.Lock()  # a worker may run tasks on several threads


@dataclass(frozen=True)
class PortableModel:
    """The bytes of a model file, and the device for them. Making one from a file does not import torch.

    Attributes
    ----------
    path : Path or None
        None for the shipped model, which every worker has, so that its `content` is left empty.
    device : str or None
        None leaves each worker to use its GPU if it has one.
    """

    digest: str
    device: str | None
    path: Path | None = field(compare=False)
    content: bytes = field(compare=False, repr=False)

    def loading(self) -> Future[Namer]:
        """The namer, which loads on a thread of its own so that a capture can be scanned meanwhile."""
        with _STARTING:
            return _start_loading(self)


def portable(model: Any, device: str | None) -> PortableModel:
    """Whatever `load_namer` takes."""
    if model is not None and not isinstance(model, str | os.PathLike):
        load_namer(model, None)  # refuses what names nothing
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            return portable(path, device)
    path = model_path(model)
    if path == SHIPPED:
        return PortableModel(_digest(path.read_bytes()), device, None, b"")
    if not path.is_file() or path.stat().st_size > _PLAINLY_A_MODEL_BYTES:
        load_namer(path, "cpu")
    content = path.read_bytes()
    return PortableModel(_digest(content), device, path, content)


@lru_cache(maxsize=2)
def _start_loading(model: PortableModel) -> Future[Namer]:
    thread = ThreadPoolExecutor(1)
    loading = thread.submit(_load, model)
    thread.shutdown(wait=False)
    return loading


@quick_switching()
@collector_paused()
def _load(model: PortableModel) -> Namer:
    path = model_path(model.path)
    if os.access(path, os.R_OK) and _digest(path.read_bytes()) == model.digest:
        return load_namer(model.path, model.device)
    if model.path is None:
        raise InputError("a worker's shipped model is not this machine's; install the same rfgrn on each")
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "model")).write_bytes(model.content)
        try:
            return load_namer(copy, model.device)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(path))) from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
