"""The table of capture formats, and what kind of file a path is."""

import re
from pathlib import Path
from types import ModuleType

from rfgrn.data.captures import gnuradio, mat, npy, raw, sigmf_archive, sigmf_collection, sigmf_pair, urh, wav
from rfgrn.data.reading import unpickle
from rfgrn.data.reading.signatures import GIT_LFS, GIT_LFS_POINTER
from rfgrn.errors import InputError

# Each has SUFFIXES, recognises(path, head) and read(path, given). The first that recognises a file reads it;
# `raw` reads the rest.
CONTAINERS = (sigmf_collection, sigmf_archive, npy, mat, urh, gnuradio, sigmf_pair, wav)

_DATA_SET = "a data set, not a capture; use `rfgrn sweep` or `rfgrn train`"
_OTHER_FILES = {
    (GIT_LFS,): GIT_LFS_POINTER,
    (b"fLaC", b"OggS", b"ID3\x03", b"ID3\x04"): "compressed audio, not IQ; if it is IQ, convert it to WAV",
    (b"RIFX", b"riff.\x91", b"ZIQ_"): "a kind of recording that is not read; convert it to WAV or raw IQ",
    (b"PK\x03\x04", b"\x1f\x8b\x08", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): (
        "an archive or an .npz data set, not a capture; unpack it and give its contents"
    ),
    (
        b"\x89PNG",
        b"\xff\xd8\xff\xe0\x00\x10",
        b"%PDF-",
        b"\x7fELF",
    ): "not a capture; give a file of IQ samples",
    (b"\x89HDF",): _DATA_SET,
}


def read_head(path: Path) -> bytes:
    """The first bytes of a regular file. Opening a pipe or a device could block."""
    if path.is_dir():
        raise InputError("is a folder; give a capture in it")
    if path.stat().st_size == 0:
        cause = "is empty; record or copy it again"
        raise InputError(cause if path.is_file() else "is not a regular file; pipe it to `rfgrn score -`")
    with path.open("rb") as file:
        return file.read(512)


def reader_of(path: Path) -> ModuleType:
    """The module that reads a file. Raises InputError for what is plainly no capture."""
    head = read_head(path)
    for container in CONTAINERS:
        if container.recognises(path, head):
            return container
    for magic, what in _OTHER_FILES.items():
        if head.startswith(magic):
            raise InputError(f"is {what}")
    if not re.search(rb"[\x00-\x08\x0e-\x1f\x7f]", head) and re.search(rb"\n|\w \w|\d,-?\d.*\d,-?\d", head):
        kind = (
            _DATA_SET
            if unpickle.is_pickle(head)
            else "text, not a capture; save the samples as .npy or raw IQ"
        )
        raise InputError(f"is {kind}")
    if unpickle.is_pickle(head) and b"numpy" in head:
        raise InputError(f"is {_DATA_SET}")
    if has_container_suffix(path):
        raise InputError(
            f"does not start as a {path.suffix} file does; if it is raw IQ, name it .iq and pass --format"
        )
    return raw


def has_container_suffix(path: Path) -> bool:
    return any(path.name.lower().endswith(container.SUFFIXES) for container in CONTAINERS)
