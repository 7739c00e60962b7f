"""The `root` that torchvision downloads to, with CIFAR in `cifar-10-batches-py` or MNIST in `MNIST/raw`."""

from pathlib import Path
from types import ModuleType

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats import cifar, idx
from rfgrn.data.reading import checks
from rfgrn.errors import InputError

_PLACES = {"cifar-10*": cifar, "raw": idx, "*/raw": idx}


def recognises(path: Path, head: bytes) -> bool:
    return path.is_dir() and bool(_sets(path))


def read(path: Path) -> Dataset:
    sets = _sets(path)
    names = sorted(str(folder.relative_to(path)) for folder in sets)
    if len(sets) > 1:
        raise InputError(f"holds several sets ({', '.join(names[:4])}); give the folder of one")
    folder, file_format = sets.popitem()
    with checks.naming(names[0]):
        return file_format.read(folder)


def _sets(root: Path) -> dict[Path, ModuleType]:
    return {
        folder: file_format
        for pattern, file_format in _PLACES.items()
        for folder in root.glob(pattern)
        if folder.is_dir() and file_format.recognises(folder, b"")
    }
