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

from rfgrn.data.captures.stored import ByteRuns, Source
from rfgrn.data.reading.checks import check_expansion
from rfgrn.errors import InputError

BLOCK_BYTES = 2**20


class Unpacker:
    """Unpacks the parts of one file, within one budget for them all."""

    def __init__(self, path: Path) -> None:
        self._stored_bytes, self._unpacked_bytes = path.stat().st_size, 0

    def unpack(self, blocks: Iterable[bytes]) -> ByteRuns:
        """These bytes in a temporary file, which goes when the last of its samples are dropped."""
        descriptor, name = tempfile.mkstemp(prefix="rfgrn-")
        source = Source(Path(name))
        weakref.finalize(source, source.path.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            for block in blocks:
                self._unpacked_bytes += len(block)
                check_expansion(self._unpacked_bytes, self._stored_bytes)
                if shutil.disk_usage(name).free < 16 * BLOCK_BYTES:
                    raise InputError(f"does not fit in {source.path.parent}; set TMPDIR to a larger disk")
                file.write(block)
            return ByteRuns(source, [(0, file.tell())])


def blocks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK_BYTES), b"")
