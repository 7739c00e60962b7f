"""MNIST and its kin: idx files of images and of labels, plain or gzipped. A folder of them, or one."""

import gzip
import math
import re
from pathlib import Path

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats.parts import Part, joined
from rfgrn.data.images import as_images
from rfgrn.data.reading import checks
from rfgrn.errors import InputError

_NAME = re.compile(r"(?P<part>.*)(?P<role>images|labels)[-._]idx\d-ubyte(\.gz)?")
_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"


def recognises(path: Path, head: bytes) -> bool:
    return bool(_files(path) if path.is_dir() else _NAME.fullmatch(path.name.lower()))


def read(path: Path) -> Dataset:
    files, chosen = _files(path if path.is_dir() else path.parent), _NAME.fullmatch(path.name.lower())
    names = [chosen["part"]] if chosen and path.is_file() else sorted({part for part, _ in files})
    if len({re.sub("train|t10k|test", "", name) for name in names}) > 1:
        raise InputError(f"holds several sets ({', '.join(names[:4])}); give one file, or one set a folder")
    parts = []
    for name in names:
        for role in ("images", "labels"):
            if (name, role) not in files:
                raise InputError(f"lacks the file of {name}{role}; put it in the same folder")
        images, labels = _array(files[name, "images"], 3), _array(files[name, "labels"], 1)
        parts.append(Part(images, labels, "t10k" in name or "test" in name))
    x, labels, given_test = joined(parts)
    y, classes = checks.named_classes(labels, [str(number) for number in range(256)])
    return Dataset(as_images(x), y, classes, given_test=given_test, description="MNIST layout")


def _files(folder: Path) -> dict[tuple[str, str], Path]:
    """The idx files by part, such as "train-", and role. Hidden ones are an archiver's leavings."""
    found = ((_NAME.fullmatch(file.name.lower()), file) for file in sorted(folder.glob("[!.]*")))
    return {(name["part"], name["role"]): file for name, file in found if name and file.is_file()}


def _array(path: Path, ndim: int) -> np.ndarray:
    with checks.naming(path.name), path.open("rb") as stored:
        # By content, since browsers unpack a download and keep its name.
        file = gzip.GzipFile(fileobj=stored) if stored.peek().startswith(_GZIP) else stored
        if file.read(4) != _UNSIGNED_BYTES + bytes([ndim]):
            raise InputError(f"is not an idx file of bytes in {ndim} dimension(s); download it again")
        shape = np.frombuffer(file.read(4 * ndim), ">u4", ndim).tolist()
        size = math.prod(shape)
        checks.check_memory(4 * size)
        checks.check_expansion(size, path.stat().st_size)
        content = file.read(size + 1)  # one more reaches the end, where gzip tests its checksum
        if len(content) != size:
            raise InputError(f"does not hold the {size:,} values that its header states; download it again")
        return np.frombuffer(content, np.uint8).reshape(shape)
