"""Compressed samples and the members of archives, as bytes that can be read in slices.

Names inside an archive never become paths, so no member can land outside the temporary folder.
"""

import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO, Any

from rfgrn.data.captures.stored import ByteRuns, Source
from rfgrn.data.reading import packed
from rfgrn.data.reading.checks import check_expansion
from rfgrn.data.reading.packed import DECOMPRESSORS
from rfgrn.errors import InputError

BLOCK_BYTES = 2**20

_ZSTD, _PZSTD = b"\x28\xb5\x2f\xfd", b"P*M\x18"
_OPENERS = DECOMPRESSORS | dict.fromkeys((_ZSTD, _PZSTD), zstd.open)
_ZIP = b"PK\x03\x04"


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
            self.write(blocks, file, source.path)
            return ByteRuns(source, [(0, file.tell())])

    def write(self, blocks: Iterable[bytes], file: IO[bytes], path: Path) -> None:
        """Put these bytes in a temporary file that is open at `path`."""
        for block in blocks:
            self._unpacked_bytes += len(block)
            check_expansion(self._unpacked_bytes, self._stored_bytes)
            if shutil.disk_usage(path).free < 16 * BLOCK_BYTES:
                raise InputError(f"does not fit in {tempfile.gettempdir()}; set TMPDIR to a larger disk")
            file.write(block)


def opener_of(head: bytes) -> Callable[..., Any] | None:
    """What opens a compressed stream that starts so."""
    return next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)


def decompressed(path: Path, offset: int = 0, *, notes: list[str] | None = None) -> Iterator[bytes]:
    """The blocks of the compressed stream at `offset`, as far as it goes. A stop is added to `notes`."""
    with path.open("rb") as stored:
        stored.seek(offset)
        if not (opener := opener_of(stored.peek())):
            raise ValueError("its samples are not compressed as it says")
        with opener(stored) as file:
            try:  # unlike `read`, this loses nothing of what came before the stop
                yield from iter(lambda: file.read1(BLOCK_BYTES), b"")
            except EOFError:
                if notes is not None:
                    notes.append("its compressed stream is cut short; what is there is read")


def _blocks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK_BYTES), b"")


def is_archive(head: bytes) -> bool:
    """Whether a file that starts so is a tar, perhaps compressed, or a zip."""
    return packed.is_plain_tar(head) or packed.is_compressed(head) or head.startswith(_ZIP)


def members(path: Path) -> dict[str, ByteRuns]:
    """The files by name, each of one run. Links and devices are left out. A plain tar is read in place."""
    with path.open("rb") as file:
        head = file.read(512)
    if packed.is_plain_tar(head):
        return {
            member.name: ByteRuns(Source(path), [(member.offset_data, member.size)])
            for member, _ in packed.tar_members(path)
        }
    unpacker = Unpacker(path)
    if packed.is_compressed(head):
        return {member.name: unpacker.unpack(_blocks_of(file)) for member, file in packed.tar_members(path)}
    found = {}
    with zipfile.ZipFile(path) as archive:
        for member in packed.zip_members(archive, path.stat().st_size):
            with archive.open(member) as content:
                found[member.filename] = unpacker.unpack(_blocks_of(content))
    return found
