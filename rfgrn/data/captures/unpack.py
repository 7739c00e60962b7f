"""Compressed samples, unpacked to temporary files so that they can be read in slices.

Names inside an archive never become paths, so no member can land outside the temporary folder.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from rfgrn.data.captures.stored import Source
from rfgrn.errors import InputError

MAX_EXPANSION = 1000  # times the file's size; noise-free signals reach a few hundred
FREE_BYTES = 2**28  # so much may come of a file of any size
BLOCK_BYTES = 2**20


def expansion_limit(path: Path) -> int:
    """The most bytes that a compressed file may hold."""
    return max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size)


class Unpacker:
    """Unpacks the parts of one file, within one budget for them all."""

    def __init__(self, path: Path) -> None:
        self._limit = self._left = expansion_limit(path)

    def _spend(self, n_bytes: int) -> None:
        self._left -= n_bytes
        if self._left < 0:
            raise InputError(
                f"expands to over {self._limit:,} bytes, the limit for its size; give it unpacked"
            )

    def unpack(self, blocks: Iterable[bytes]) -> Source:
        """A temporary file of these bytes, which goes when the last of its samples are dropped."""
        descriptor, name = tempfile.mkstemp(prefix="rfgrn-")
        source = Source(Path(name))
        weakref.finalize(source, source.path.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            for block in blocks:
                self._spend(len(block))
                if shutil.disk_usage(name).free < 16 * BLOCK_BYTES:
                    raise InputError(f"does not fit in {source.path.parent}; set TMPDIR to a larger disk")
                file.write(block)
        return source


def blocks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK_BYTES), b"")
