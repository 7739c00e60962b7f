"""A capture inside gzip, zstd, xz or bzip2, named as the capture with one more suffix."""

import shutil
import tempfile
import weakref
from pathlib import Path

from rfgrn.data.captures.unpack import Unpacker, decompressed, opener_of

SUFFIXES = ()
WRAPPERS = (".gz", ".zst", ".zstd", ".xz", ".bz2")


def recognises(path: Path, head: bytes) -> bool:
    return path.suffix.lower() in WRAPPERS and bool(opener_of(head))


class Unpacked:
    """The file inside, under its own name in a private folder that goes when this is dropped."""

    def __init__(self, path: Path) -> None:
        folder = tempfile.mkdtemp(prefix="rfgrn-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path, self.notes = Path(folder, path.stem), list[str]()
        with self.path.open("wb") as file:
            Unpacker(path).write(decompressed(path, notes=self.notes), file, self.path)
