"""The table of capture formats, and what kind of file a path is."""

import re
from pathlib import Path
from types import ModuleType

from rfgrn.data.captures.formats import (
    compressed,
    digital_rf,
    gnuradio,
    hdf5,
    headers,
    mat,
    npy,
    raw,
    sound,
    table,
    urh,
    wav,
)
from rfgrn.data.captures.sigmf import archive, collection, pair
from rfgrn.data.captures.unpack import decompressed
from rfgrn.data.reading import unpickle
from rfgrn.data.reading.discovery import GIT_LFS, GIT_LFS_POINTER, SAFETENSORS
from rfgrn.data.reading.packed import is_plain_tar
from rfgrn.errors import InputError

# Each has SUFFIXES, recognises(path, head) and read(path, given). The first that recognises a file reads it;
# `raw` reads the rest.
CONTAINERS = (
    collection, archive, npy, mat, urh, gnuradio, pair, wav, headers, sound, digital_rf,
    hdf5, table,
)  # fmt: skip

_HEAD_BYTES = 512
_DATA_SET = "a data set, not a capture; use `rfgrn sweep` or `rfgrn train`"
_ARCHIVE = "an archive or an .npz data set, not a capture; unpack it and give its contents"
_UNREAD_RECORDINGS = {
    (GIT_LFS,): GIT_LFS_POINTER,
    (b"OggS", b"ID3\x03", b"ID3\x04"): "compressed audio, not IQ; if it is IQ, convert it to WAV",
    (b"ZIQ2",): "SatDump's ZIQ2, whose headers lie among the samples; record .ziq or raw IQ",
    (b"RTL0\0\0\0",): "a dump of rtl_tcp, with its greeting; pass --skip-bytes 12 --format cu8",
    (b"\xd4\xc3\xb2\xa1", b"\x0a\x0d\x0d\x0a"): "network packets, not samples; save their payload as raw IQ",
}
_OTHER_FILES = {
    (
        b"PK\x03\x04",
        b"\x1f\x8b\x08",
        b"BZh91AY",
        b"\xfd7zXZ",
        b"\x28\xb5\x2f\xfd",
        b"7z\xbc\xaf",
        b"Rar!\x1a",
    ): _ARCHIVE,
    (
        b"\x89PNG",
        b"\xff\xd8\xff\xe0\x00\x10",
        b"%PDF-",
        b"\x7fELF",
    ): "not a capture; give a file of IQ samples",
    (hdf5.MAGIC,): _DATA_SET,
}
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f\x7f]")
_WORDS = re.compile(rb"\n|\w \w|\d,-?\d.*\d,-?\d")


class NotARecording(InputError):
    """A file that is plainly something else, so that nothing is lost if a batch passes it over."""


def read_head(path: Path) -> bytes:
    """The first bytes of a regular file. Opening a pipe or a device could block."""
    if path.is_dir():
        raise InputError("is a folder; give a capture in it")
    if path.stat().st_size == 0:
        cause = "is empty; record or copy it again"
        raise NotARecording(cause if path.is_file() else "is not a regular file; pipe it to `rfgrn score -`")
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def reader_of(path: Path) -> ModuleType:
    """The module that reads a file, or `compressed`. Raises InputError for what is plainly no capture."""
    head = read_head(path)
    for container in CONTAINERS:
        if container.recognises(path, head):
            return container
    if compressed.recognises(path, head):
        inner = next(decompressed(path), b"")[:_HEAD_BYTES]
        if not (
            inner.startswith(hdf5.MAGIC)
            or path.stem.lower().endswith(table.TEXT_SUFFIXES[:2] + headers.SUFFIXES)
        ):
            _refuse_other_files(inner, inner)
        return compressed
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _HEAD_BYTES, 0))
        _refuse_other_files(head, file.read())
    if has_container_suffix(path):
        raise InputError(
            f"does not start as a {path.suffix} file does; if it is raw IQ, pass --skip-bytes 0 and --format"
        )
    return raw


def _refuse_other_files(head: bytes, tail: bytes) -> None:
    """Text that is followed by other bytes is a header, and is left to `raw`."""
    for files, error in ((_UNREAD_RECORDINGS, InputError), (_OTHER_FILES, NotARecording)):
        for magic, what in files.items():
            if head.startswith(magic):
                raise error(f"is {what}")
    if is_plain_tar(head):
        raise NotARecording(f"is {_ARCHIVE}")
    if SAFETENSORS.match(head):
        raise NotARecording("is a model, not a capture; give it with --model")
    is_text = not _BINARY.search(head + tail) and _WORDS.search(head)
    if unpickle.is_pickle(head) and (is_text or b"numpy" in head):
        raise NotARecording(f"is {_DATA_SET}")
    if re.match(rb"\xff\xfe(?:[\t-~]\0){30}|\xfe\xff(?:\0[\t-~]){30}", head):
        raise NotARecording("is text in UTF-16; if it holds samples, save it as CSV in UTF-8")
    if is_text:
        raise NotARecording(
            f"is text, not a capture; samples need a .csv of {table.MIN_ROWS} or more lines of I and Q"
        )


def has_container_suffix(path: Path) -> bool:
    """Whether its suffix is that of a format with a header."""
    return any(path.name.lower().endswith(container.SUFFIXES) for container in CONTAINERS)
