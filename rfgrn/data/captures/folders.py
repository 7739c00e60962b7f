"""Which files are captures."""

import mimetypes
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rfgrn.data.captures import kinds, sidecar
from rfgrn.data.captures.formats import compressed, digital_rf, gnuradio, headers, raw, table
from rfgrn.data.captures.sidecar import with_ending
from rfgrn.data.captures.sigmf import archive, collection, pair
from rfgrn.data.reading.checks import naming
from rfgrn.data.reading.discovery import visible_files
from rfgrn.data.reading.unpickle import is_pickle
from rfgrn.errors import InputError

SIDE_SUFFIXES = (*sidecar.SUFFIXES, gnuradio.DETACHED, headers.DETACHED)

_NAMED = 20  # files in a line


class Listing(NamedTuple):
    """Every visible file under a folder, but for those that belong to a capture. Each list is sorted.

    Attributes
    ----------
    doubtful : list of Path
        They are neither named nor laid out as a capture, yet may hold a recording.
    others : list of Path
        Text, pictures, archives, data sets and the like.
    """

    captures: list[Path]
    doubtful: list[Path]
    others: list[Path]

    @property
    def tried(self) -> list[Path]:
        """What a batch opens, so that each gives a result or a reason."""
        return sorted(self.captures + self.doubtful)


def passed_over(folder: str | os.PathLike[str], paths: list[Path]) -> str:
    """One line that names files of a folder which are not read."""
    names = ", ".join(os.path.relpath(path, Path(folder).expanduser()) for path in paths[:_NAMED])
    more = f" and {len(paths) - _NAMED:,} more" * (len(paths) > _NAMED)
    return f"{os.fspath(folder)}: not captures, so passed over: {names}{more}; name one to learn why"


def is_capture(path: str | os.PathLike[str]) -> bool:
    """Whether a path is meant as a capture, or a folder of them, and not as a data set or anything else.

    A file that is named as a capture counts even if it is broken, so that opening it says why.
    """
    path = resolve_base_name(Path(path).expanduser())
    if os.path.isdir(path):  # noqa: PTH112 (False, not an error, for too long a name)
        return bool(capture_files(path))
    if path.name.lower() in ("train.mat", "test.mat"):  # HisarMod's frames
        return False
    inner = path.with_suffix("") if path.suffix.lower() in compressed.WRAPPERS else path
    if any(map(is_named_as_capture, (path, inner))):
        return True
    try:
        with naming(path):
            reader = kinds.reader_of(path)
            if reader is table:
                return table.is_samples(path)
            return reader not in (raw, compressed) or raw.has_vague_suffix(inner)
    except InputError:
        return False


def is_named_as_capture(path: Path) -> bool:
    """Whether its name gives a format of capture."""
    return bool(
        kinds.has_container_suffix(path) or path.suffix.lower() == pair.DATA or raw.named_format(path)
    )


def resolve_base_name(path: Path) -> Path:
    """The file to open for a SigMF base name, metadata of compressed samples, or a Digital RF folder."""
    if os.path.lexists(path):
        return with_ending(path / digital_rf.PROPERTIES, "") or pair.compressed_data(path) or path
    suffixes = (pair.META, *archive.SUFFIXES, *collection.SUFFIXES)
    found = next(filter(None, (with_ending(path, suffix) for suffix in suffixes)), None)
    return resolve_base_name(found) if found else path


def capture_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The captures in a folder and below it, sorted, each recording once.

    A SigMF pair is listed by its metadata, and an annotated raw or WAV file by itself. Hidden files, side
    files and whatever `is_capture` denies are left out. A folder that is linked twice is entered once.
    """
    return sorted(filter(is_capture, _own_files(folder)))


def list_folder(folder: str | os.PathLike[str]) -> Listing:
    """`capture_files`, and all that it leaves out."""
    paths = _own_files(folder)
    captures = set(filter(is_capture, paths))
    bases = {
        base
        for path in captures
        for base in (path, path.with_suffix(""), path.with_suffix("").with_suffix(""))
    }
    rest = sorted(
        path
        for path in paths - captures
        if not (path.suffix.lower() in SIDE_SUFFIXES and path.with_suffix("") in bases)
    )
    doubtful = set(filter(may_be_recording, rest))
    return Listing(sorted(captures), sorted(doubtful), [path for path in rest if path not in doubtful])


def _own_files(folder: str | os.PathLike[str]) -> set[Path]:
    """Without those that another file stands for."""
    paths = set(visible_files(Path(folder).expanduser()))
    parts = [
        part for path in paths for part in digital_rf.channel_files(path) + digital_rf.metadata_files(path)
    ]
    return paths.difference(parts, map(_redundant, paths))


def may_be_recording(path: Path) -> bool:
    """Whether neither its bytes nor a well-known suffix says that it is something else."""
    kind = _media_types().guess_file_type(path)[0] or "application/octet-stream"
    try:
        reader = kinds.reader_of(path)
    except kinds.NotARecording:
        return False
    except Exception:  # opening it will say what is wrong
        return True
    if reader is raw and is_pickle(kinds.read_head(path)):
        return False
    is_table = reader is compressed and path.stem.lower().endswith(table.TEXT_SUFFIXES)
    return is_table or (
        reader in (raw, compressed) and kind.startswith(("audio/", "application/octet-stream"))
    )


_media_types = cache(mimetypes.MimeTypes)  # Python's own table, which is the same on every system


def stored_bytes(path: Path) -> int:
    """The size of a capture that `capture_files` lists, with its data file; 0 if either is missing."""
    try:
        if path.suffix.lower() == pair.META:
            path = pair.data_path(path, pair.read_metadata(path))
        return sum(file.stat().st_size for file in (path, *digital_rf.channel_files(path)))
    except InputError, OSError:
        return 0


def _redundant(path: Path) -> Path | None:
    """The file, this or another, that need not be listed because of this one."""
    suffix = path.suffix.lower()
    if suffix in collection.SUFFIXES or suffix == gnuradio.DETACHED or pair.compressed_data(path):
        return path
    if suffix == pair.META:
        if paired := with_ending(path.with_suffix(""), pair.DATA):
            return paired
        with suppress(InputError, OSError):  # opening it will say what is wrong
            data_path = pair.data_path(path, pair.read_metadata(path))
            return path if pair.metadata_path(data_path) == path else data_path
    return None
