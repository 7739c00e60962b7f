"""The files under a folder, as a user sees them."""

import os
from collections.abc import Iterator
from pathlib import Path

from rfgrn.errors import InputError

HIDDEN = (".", "__MACOSX", "__pycache__", "Thumbs.db")  # what systems and editors leave behind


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
