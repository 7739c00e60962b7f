"""The regular files in a tar or zip archive, each as bytes that can be read in slices."""

import zipfile
from pathlib import Path

from rfgrn.data.captures.stored import ByteRuns, Source
from rfgrn.data.captures.unpack import Unpacker, blocks_of
from rfgrn.data.reading import packed

_ZIP = b"PK\x03\x04"


def is_archive(head: bytes) -> bool:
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
        return {member.name: unpacker.unpack(blocks_of(file)) for member, file in packed.tar_members(path)}
    found = {}
    with zipfile.ZipFile(path) as archive:
        for member in packed.zip_members(archive, path.stat().st_size):
            with archive.open(member) as content:
                found[member.filename] = unpacker.unpack(blocks_of(content))
    return found
