"""How files start that more than one reader has to tell from its own."""

import re
from pathlib import Path

GIT_LFS = b"version https://git-lfs"
GIT_LFS_POINTER = "a Git LFS pointer, not the data; fetch it with `git lfs pull`"

SAFETENSORS = re.compile(rb'.{4}\0{4}\{"', re.DOTALL)  # eight bytes of length, then JSON


def is_safetensors(path: Path) -> bool:
    """Whether `path` is a file of that format, as rfgrn's models are."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(SAFETENSORS.match(file.read(10)))
