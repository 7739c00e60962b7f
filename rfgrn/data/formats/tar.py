"""A RadioML 2016 pickle inside the tar archive that it is published in. Nothing is written to disk."""

import tarfile
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import cast

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats import checks, radioml2016, radioml2018
from rfgrn.errors import InputError

_COMPRESSED = (b"BZh", b"\x1f\x8b", b"\xfd7zXZ")
_MAX_MEMBERS = 1000


def recognises(path: Path, head: bytes) -> bool:
    return head[257:262] == b"ustar" or head.startswith(_COMPRESSED)


def read(path: Path) -> Dataset:
    if not tarfile.is_tarfile(path):
        raise InputError("is compressed, but is cut short or holds no tar archive; unpack it and give that")
    dataset = None
    for member, file in members(path):
        head = file.peek()
        if head.startswith(radioml2018.MAGIC):
            raise InputError(
                "holds an HDF5 file, which cannot be read inside an archive; "
                f"unpack it with `tar -xf` ({member.size / 1e9:.1f} GB) and give {member.name!r}"
            )
        checks.check_memory(member.offset_data + member.size)
        if radioml2016.recognises(path, head):
            if dataset is not None:
                raise InputError("holds several pickles; unpack it and give one of them")
            dataset = radioml2016.read_stream(file)
    if dataset is None:
        raise InputError("is a tar archive without a RadioML pickle; unpack it and give the data file")
    return dataset


def members(path: Path) -> Iterator[tuple[tarfile.TarInfo, BufferedReader]]:
    """Each regular file in the archive, open."""
    with tarfile.open(path) as archive:
        for count, member in enumerate(archive):
            if count == _MAX_MEMBERS:
                raise InputError(f"has over {_MAX_MEMBERS:,} members; unpack it and give the data file")
            if member.isfile():
                yield member, cast(BufferedReader, archive.extractfile(member))
