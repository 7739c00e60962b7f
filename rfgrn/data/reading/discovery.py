"""Listing the files under a folder, and the file signatures that several readers check."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from rfgrn.errors import InputError

HIDDEN = (".", "__MACOSX", "__pycache__", "Thumbs.db")  # what systems and editors leave behind

GIT_LFS = b"version https://git-lfs"
GIT_LFS_POINTER = "a Git LFS pointer, not the data; fetch it with `git lfs pull`"

SAFETENSORS = re.compile(rb'.{4}\0{4}\{"', re.DOTALL)  # eight bytes of length, then JSON


def visible_files(folder: Path) -> Iterator[Path]:
    """The files in a folder and below it. Links are followed; a folder linked twice is entered once."""
    entered: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(HIDDEN))
        yield from (Path(parent, name) for name in names if not name.startswith(HIDDEN))


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}; check the path and its permissions")


def is_safetensors(path: Path) -> bool:
    """Whether `path` is a file of that format, as rfgrn's models are."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(SAFETENSORS.match(file.read(10)))
