"""Which files are captures."""

import os
from contextlib import suppress
from pathlib import Path

from rfgrn.data.captures import gnuradio, kinds, raw, sigmf_archive, sigmf_collection, sigmf_pair
from rfgrn.data.captures.beside import with_ending
from rfgrn.data.reading.walking import visible_files
from rfgrn.errors import InputError


def is_capture(path: str | os.PathLike[str]) -> bool:
    """Whether a path is meant as a capture, or a folder of them, and not as a data set or anything else.

    A file that is named as a capture counts even if it is broken, so that opening it says why.
    """
    path = resolve_base_name(Path(path).expanduser())
    if os.path.isdir(path):  # noqa: PTH112 (False, not an error, for too long a name)
        return bool(capture_files(path))
    if path.name.lower() in ("train.mat", "test.mat"):  # HisarMod's frames
        return False
    if kinds.has_container_suffix(path) or path.suffix.lower() == sigmf_pair.DATA or raw.named_format(path):
        return True
    try:
        return kinds.reader_of(path) is not raw or path.suffix.lower() in raw.VAGUE_SUFFIXES
    except InputError, OSError:
        return False


def resolve_base_name(path: Path) -> Path:
    """A SigMF recording may be named without its suffix."""
    if os.path.lexists(path):
        return path
    suffixes = (sigmf_pair.META, *sigmf_archive.SUFFIXES, *sigmf_collection.SUFFIXES)
    return next(filter(None, (with_ending(path, suffix) for suffix in suffixes)), path)


def capture_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The captures in a folder and below it, sorted, each recording once.

    A SigMF pair is listed by its metadata, and an annotated raw or WAV file by itself. Hidden files, side
    files and whatever `is_capture` denies are left out. A folder that is linked twice is entered once.
    """
    paths = list(visible_files(Path(folder).expanduser()))
    return sorted(set(filter(is_capture, paths)).difference(map(_redundant, paths)))


def stored_bytes(path: Path) -> int:
    """The size of a capture that `capture_files` lists, with its data file; 0 if either is missing."""
    try:
        if path.suffix.lower() == sigmf_pair.META:
            path = sigmf_pair.data_path(path, sigmf_pair.read_metadata(path))
        return path.stat().st_size
    except InputError, OSError:
        return 0


def _redundant(path: Path) -> Path | None:
    """The file, this or another, that need not be listed because of this one."""
    suffix = path.suffix.lower()
    if suffix in sigmf_collection.SUFFIXES or suffix == gnuradio.DETACHED:
        return path
    if suffix == sigmf_pair.META:
        if paired := with_ending(path.with_suffix(""), sigmf_pair.DATA):
            return paired
        with suppress(InputError, OSError):  # opening it will say what is wrong
            data_path = sigmf_pair.data_path(path, sigmf_pair.read_metadata(path))
            return path if sigmf_pair.metadata_path(data_path) == path else data_path
    return None
