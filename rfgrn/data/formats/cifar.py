"""CIFAR-10 and CIFAR-100, in their Python and binary layouts: the tar archive, its folder, or one batch."""

import io
import re
from contextlib import closing
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats.parts import Part, joined
from rfgrn.data.images import as_images
from rfgrn.data.reading import checks, packed, unpickle
from rfgrn.errors import InputError

_SHAPE, _PIXELS = (3, 32, 32), 3072
_BATCH = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?")
_TEN_BATCHES = {*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"}
_HUNDRED_BATCHES = {"train", "test"}
_NAMES = ("batches.meta", "meta", "batches.meta.txt", "fine_label_names.txt")


def recognises(path: Path, head: bytes) -> bool:
    if path.is_dir():
        return any(_is_batch(file) for file in path.iterdir())
    if packed.is_plain_tar(head) or packed.is_compressed(head):
        with closing(packed.tar_members(path)) as members:
            return any("cifar-10" in member.name.lower() for member, _ in islice(members, 1))
    return _is_batch(path)


def read(path: Path) -> Dataset:
    files = _archived(path) if path.is_file() and not _is_batch(path) else _unpacked(path)
    parts = []
    for name in _batches(files):
        with checks.naming(name):
            pixels, labels = _records(name, files[name]) if name.endswith(".bin") else _arrays(files[name])
            parts.append(Part(pixels.reshape(-1, *_SHAPE), labels.astype(np.int64), name.startswith("test")))
    if not parts:
        raise InputError("holds no CIFAR batch; download it again")
    x, labels, given_test = joined(parts)
    y, classes = checks.named_classes(labels, _class_names(files) or [str(k) for k in range(100)])
    notes = () if _is_batch(path) else _missing_batches(files)
    return Dataset(as_images(x), y, classes, given_test=given_test, description="CIFAR layout", notes=notes)


def _batches(files: dict[str, bytes]) -> list[str]:
    """The name of each batch once. The two layouts hold the same images."""
    names = {name.removesuffix(".bin"): name for name in sorted(filter(_BATCH.fullmatch, files))}
    if len({name in _HUNDRED_BATCHES for name in names}) > 1:
        raise InputError("holds batches of both CIFAR-10 and CIFAR-100; keep one set in a folder")
    return list(names.values())


def _missing_batches(files: dict[str, bytes]) -> tuple[str, ...]:
    """A note if the set is not whole."""
    present = {name.removesuffix(".bin") for name in files}
    whole = _HUNDRED_BATCHES if present & _HUNDRED_BATCHES else _TEN_BATCHES
    return (f"The set lacks {', '.join(sorted(whole - present))}.",) if whole - present else ()


def _is_batch(file: Path) -> bool:
    """CIFAR-100's `train` and `test` are common names, so they count only beside its class names."""
    name = file.name.lower()
    if not (_BATCH.fullmatch(name) and file.is_file()):
        return False
    return "batch" in name or any(other.name.lower() in _NAMES for other in file.parent.iterdir())


def _unpacked(path: Path) -> dict[str, bytes]:
    """The bytes of the batches and of the class names, by lower-case file name."""
    folder = path if path.is_dir() else path.parent
    files = [
        file
        for file in folder.iterdir()
        if (file.name.lower() in _NAMES and file.is_file()) or (path in (folder, file) and _is_batch(file))
    ]
    checks.check_memory(4 * sum(file.stat().st_size for file in files))
    return {file.name.lower(): file.read_bytes() for file in files}


def _archived(path: Path) -> dict[str, bytes]:
    """As `_unpacked`, from the archive."""
    files = {}
    for member, file in packed.tar_members(path):
        name = PurePosixPath(member.name).name.lower()
        checks.check_memory(4 * (member.offset_data + member.size))
        if name in _NAMES or _BATCH.fullmatch(name):
            files[name] = file.read()
    return files


def _records(name: str, content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Each record is a label and the pixels. CIFAR-100 puts a coarse label before those."""
    size = _PIXELS + (1 if "batch" in name else 2)
    if not content or len(content) % size:
        raise InputError(f"is not a whole number of {size:,}-byte images; download it again")
    records = np.frombuffer(content, np.uint8).reshape(-1, size)
    return records[:, -_PIXELS:], records[:, -_PIXELS - 1]


def _arrays(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    batch = _unpickled(content)
    pixels, labels = batch.get("data"), batch.get("fine_labels", batch.get("labels"))
    if not isinstance(pixels, np.ndarray) or pixels.shape[1:] != (_PIXELS,) or labels is None:
        raise InputError("is a pickle without CIFAR's `data` and labels; save its arrays as .npz")
    return pixels, np.fromiter(map(unpickle.plain, labels), np.int64)


def _class_names(files: dict[str, bytes]) -> list[str]:
    for name in filter(files.__contains__, _NAMES):
        with checks.naming(name):
            if name.endswith(".txt"):
                return files[name].decode("utf-8-sig").split()
            meta = _unpickled(files[name])
            return [str.strip(unpickle.text(n)) for n in meta.get("fine_label_names") or meta["label_names"]]
    return []


def _unpickled(content: bytes) -> dict[str, Any]:
    fields = unpickle.load(io.BytesIO(content), len(content))
    if not isinstance(fields, dict):
        raise InputError("is a pickle, but not CIFAR's dict; save its arrays as .npz")
    return {unpickle.text(key): unpickle.plain(value) for key, value in fields.items()}
