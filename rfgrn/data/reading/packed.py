"""The regular files in a tar or zip archive, within limits. Their names never become paths."""

import bz2
import gzip
import lzma
import stat
import tarfile
import zipfile
from collections.abc import Callable, Generator
from io import BufferedReader
from pathlib import Path
from typing import Any, Self, cast

from rfgrn.data.reading.checks import check_expansion
from rfgrn.errors import InputError

MAX_MEMBERS = 10_000
MAX_TAR_HEADER_BYTES = 2**16

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MAX_PADDING_BYTES = 2**24  # after a tar's last member
_ENCRYPTED = 1  # among a zip member's flags


def is_plain_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_DECOMPRESSORS)) and not is_plain_tar(head)


def tar_members(path: Path) -> Generator[tuple[tarfile.TarInfo, BufferedReader], None, None]:
    """Each regular file, open, in an archive that may be compressed. Links and devices are left out."""
    with path.open("rb") as stored:
        head = stored.peek()
        openers = (opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic))
        file = next(openers)(stored) if is_compressed(head) else stored
        with file, _open_tar(file) as archive:
            for count, member in enumerate(archive, 1):
                _check_count(count)
                check_expansion(member.offset_data + member.size, path.stat().st_size)
                if member.issparse():
                    raise InputError("holds a sparse file; unpack it and give its contents")
                if member.isreg():
                    yield member, cast(BufferedReader, archive.extractfile(member))
            file.read(_MAX_PADDING_BYTES)  # a compressed stream's checksum is tested only at its end


def zip_members(archive: zipfile.ZipFile, stored_bytes: int) -> list[zipfile.ZipInfo]:
    """The regular files, provided that all can be read safely."""
    _check_count(len(archive.infolist()))
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not stat.S_ISLNK(member.external_attr >> 16)
    ]
    check_expansion(sum(member.file_size for member in members), stored_bytes)
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise InputError("is encrypted; unpack it and give its contents")
    # With the other methods, `zipfile` expands a block whole, whatever size the member states.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError("is a zip archive packed by another method than deflate; unpack it, or zip it again")
    return members


class _CheckedHeader(tarfile.TarInfo):
    """`tarfile` reads an extended header of any size into memory, and takes a damaged one for the end."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if any(buf):
                raise tarfile.ReadError(f"a member has a bad header: {error}") from error
            raise
        if header.size < 0 or (not header.isreg() and header.size > MAX_TAR_HEADER_BYTES):
            raise InputError(
                f"has a header of {header.size:,} bytes, where the limit is {MAX_TAR_HEADER_BYTES:,}; "
                "unpack it and give its contents"
            )
        return header


def _open_tar(file: BufferedReader) -> tarfile.TarFile:
    try:
        return tarfile.open(fileobj=file, mode="r:", tarinfo=_CheckedHeader)
    except tarfile.ReadError as error:
        raise InputError("is cut short or holds no tar archive; unpack it and give its contents") from error


def _check_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise InputError(
            f"has over {MAX_MEMBERS:,} members, which is the limit; unpack it and give its contents"
        )
