"""From paths and folders to the captures that workers take one at a time, and the files that each reads."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rfgrn.data.captures.folders import SIDE_SUFFIXES, list_folder, passed_over, resolve_base_name
from rfgrn.data.captures.formats import digital_rf
from rfgrn.data.captures.kinds import read_head
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sidecar import with_ending
from rfgrn.data.captures.sigmf import collection, pair
from rfgrn.data.reading.packed import is_plain_tar
from rfgrn.errors import InputError
from rfgrn.files import absolute_path, stamp
from rfgrn.score.results import Failure, failure


@dataclass(frozen=True, eq=False)
class Capture:
    """A file, or one recording of an archive or a collection.

    Attributes
    ----------
    name : str
        As the user typed it.
    path : str
        Absolute, since a worker has a working folder of its own.
    opening : mapping
        The options of `open_recordings`.
    member : Recording or None
        Already open, or each worker would go through the whole archive for each of its recordings.
    """

    name: str
    path: str
    opening: Mapping[str, Any]
    member: Recording | None = None

    def open(self) -> list[Recording]:
        """Its recordings. They and any error have the name that was typed."""
        if self.member:
            return [self.member]
        try:
            recordings = open_recordings(self.path, **self.opening)
        except InputError as error:
            raise InputError(self._as_typed(str(error))) from error
        return [replace(recording, name=self._as_typed(recording.name)) for recording in recordings]

    def files(self) -> list[Path]:
        """Every file that opening it may read: itself, its side files, and the data that metadata names."""
        path = resolve_base_name(Path(self.path))
        if self.member and path.suffix.lower() != pair.META:
            return [path]  # an archive holds all
        bases, endings = (
            (path, path.parent / path.stem, path.parent / Path(path.stem).stem),
            ("", *SIDE_SUFFIXES),
        )
        found = {file for base in bases for ending in endings if (file := with_ending(base, ending))}
        found.update(digital_rf.channel_files(path), digital_rf.metadata_files(path))
        with suppress(Exception):  # opening it will say what is wrong
            if path.suffix.lower() != pair.META:
                found.update(filter(None, [pair.metadata_path(path), pair.metadata_of_compressed(path)]))
            else:
                data_path = pair.data_path(path, pair.read_metadata(path))
                if data_path.suffix.lower() != pair.META:
                    found.update(Capture(self.name, str(data_path), self.opening).files())
        return sorted(found)

    def stamps(self) -> list[tuple[str, int, int, int]]:
        """The path, the size and the times of each of its `files`.

        The time of its last change of status shows a new file that was given the old one's date.
        """
        stamps = []
        for path in self.files():
            with suppress(OSError):
                status = path.stat()
                stamps.append((str(path), *stamp(status), status.st_ctime_ns))
        return stamps

    def n_bytes(self) -> int:
        """Roughly how much there is to read."""
        if self.member:
            return 2 * sum(len(segment.samples) for segment in self.member.segments)
        return sum(size for _, size, _, _ in self.stamps())

    def _as_typed(self, text: str) -> str:
        return text.replace(self.path, self.name, 1)


def list_captures(
    path: str, opening: Mapping[str, Any], tell: Callable[[str], object], clips: Path | None = None
) -> Iterator[Capture | Failure]:
    """The captures that one path stands for, in order. `tell` takes a line on a folder's other files.

    `clips` is the folder that this run writes clips to. As a subfolder it is passed over.
    """
    try:
        names = _files_under(path, tell, clips)
    except Exception as error:
        yield failure(path, error)
        return
    for name in names:
        try:
            yield from _captures_in(name, opening)
        except Exception as error:
            yield failure(name, error)


def _files_under(path: str, tell: Callable[[str], object], clips: Path | None) -> list[str]:
    if not os.path.isdir(absolute(path)):  # noqa: PTH112 (no error for too long a name)
        return [path]
    listing = list_folder(path)
    if not listing.tried:
        raise InputError(f"{path}: holds no captures; name a file in it to learn why that is not one")
    if listing.others:
        tell(passed_over(path, listing.others))
    files = listing.tried
    if clips and Path(path).resolve() in (clips := clips.resolve()).parents:
        files = [file for file in files if clips not in Path(file).resolve().parents]
        if len(files) < len(listing.tried):
            tell(f"{clips}: is where the clips go, so its files are not scored")
    return list(map(str, files))


def _captures_in(name: str, opening: Mapping[str, Any]) -> list[Capture]:
    if not _is_divisible(resolve_base_name(Path(absolute(name)))):
        return [Capture(name, absolute(name), opening)]
    members = open_recordings(name, **opening)
    return [Capture(member.name, absolute(member.path or name), opening, member) for member in members]


def _is_divisible(path: Path) -> bool:
    """A collection or a plain tar is read in place. Each worker would have to unpack all of any other."""
    if path.suffix.lower() in collection.SUFFIXES:
        return True
    if path.name.lower().endswith((".sigmf", ".sigmf.tar")):
        with suppress(OSError, InputError):
            return is_plain_tar(read_head(path))
    return False


def absolute(path: str | Path) -> str:
    """The path as it means the same in any working folder."""
    return str(absolute_path(os.path.expanduser(path)))  # noqa: PTH111 (no error for an unknown user)
