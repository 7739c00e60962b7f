"""The regular files in a tar or zip archive, each as bytes that can be read in slices."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rfgrn.data.captures.stored import ByteRuns, Source
from rfgrn.data.captures.unpack import Unpacker, blocks_of
from rfgrn.errors import InputError

MAX_MEMBERS = 10_000
MAX_TAR_HEADER_BYTES = 2**20

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}


def is_archive(head: bytes) -> bool:
    return head[257:262] == b"ustar" or head.startswith((b"PK\x03\x04", *_DECOMPRESSORS))


def members(path: Path) -> dict[str, ByteRuns]:
    """The files by name, each of one run. Links and devices are left out. A plain tar is read in place."""
    with path.open("rb") as file:
        magic = file.read(2)
    if magic == b"PK" and not tarfile.is_tarfile(path):
        return _zip_members(path)
    if magic not in _DECOMPRESSORS:
        return _tar_members(Source(path))
    with _DECOMPRESSORS[magic](path) as file:
        return _tar_members(Unpacker(path).unpack(blocks_of(file)))


class _BoundedHeader(tarfile.TarInfo):
    """`tarfile` reads an extended header of any stated size into memory."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_BoundedHeader":
        header = super().frombuf(buf, encoding, errors)
        if header.size < 0 or (not header.isreg() and header.size > MAX_TAR_HEADER_BYTES):
            raise tarfile.ReadError(f"a header of {header.size:,} bytes")
        return header


def _tar_members(source: Source) -> dict[str, ByteRuns]:
    found = {}
    with tarfile.open(source.path, "r:", tarinfo=_BoundedHeader) as archive:
        for count, member in enumerate(archive, 1):
            _check_count(count)
            if member.issparse():
                raise InputError("holds a sparse file; unpack it and give its contents")
            if member.isreg():
                found[member.name] = ByteRuns(source, [(member.offset_data, member.size)])
    return found


def _zip_members(path: Path) -> dict[str, ByteRuns]:
    found, unpacker = {}, Unpacker(path)
    with zipfile.ZipFile(path) as archive:
        _check_count(len(archive.infolist()))
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as file:
                    source = unpacker.unpack(blocks_of(file))
                found[member.filename] = ByteRuns(source, [(0, source.path.stat().st_size)])
    return found


def _check_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise InputError(
            f"has over {MAX_MEMBERS:,} members, which is the limit; unpack it and give the folder"
        )
