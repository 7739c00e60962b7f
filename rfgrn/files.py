"""Atomic writes, positioned reads, and the identity of a file."""

import errno
import hashlib
import io
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_FINGERPRINT_BYTES = 2**16


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file, readable and seekable, that replaces `path` only once it is complete and on disk.

    The old file's permissions are kept, and a link is followed. An `OSError` of the writing names `path`.
    """
    path = Path(path).expanduser()
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    with _blaming(path):
        if (replaces := path.exists()) and not path.is_file():
            raise OSError(errno.EINVAL, "Not a regular file")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = _Draft(partial, path, 0o600 if replaces else 0o666)
    try:
        with io.BufferedRandom(draft) as file:
            yield file
            _sync(file, path)
        with suppress(OSError):  # there is no old file, or the disk has no modes
            shutil.copymode(target, partial)
        with _blaming(path):
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files that belong together, by their names in `folder`.

    None is replaced until all are on disk. Then they go into place in order, so that a page that comes last
    marks a finished report.
    """
    with ExitStack() as stack:
        for name in reversed(list(files)):
            file = stack.enter_context(atomic_write(folder / name))
            file.write(files[name])
            _sync(file, folder / name)


@contextmanager
def growing_file(path: Path, head: bytes) -> Iterator[Callable[[bytes], None]]:
    """A function that adds records to a file at once, for results that cannot be had again.

    Its first call replaces `path` by `head`. A record that cannot be written whole is taken off again.
    """
    path, file = path.expanduser(), None

    def add(record: bytes) -> None:
        nonlocal file
        if file is None:
            with atomic_write(path) as new:
                new.write(head)
            file = stack.enter_context(path.open("ab", buffering=0))
        with _blaming(path):
            end = file.tell()
            try:
                while record:
                    record = record[file.write(record) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)
                raise

    with ExitStack() as stack:
        yield add


def read_into(file: io.RawIOBase, offset: int, buffer: memoryview) -> None:
    """Fill `buffer` with the bytes at `offset`. Raises EOFError if the file ends first."""
    file.seek(offset)
    while buffer:  # one read gives at most 2 GiB
        if not (count := file.readinto(buffer)):
            raise EOFError
        buffer = buffer[count:]


def file_fingerprint(path: Path) -> str:
    """A hash of a file's size and its first 64 KiB, which a copy keeps and a new recording does not."""
    with path.open("rb") as file:
        return hashlib.sha256(b"%d " % path.stat().st_size + file.read(_FINGERPRINT_BYTES)).hexdigest()[:16]


def stamp(status: os.stat_result) -> tuple[int, int]:
    """A file's size and time of writing. Unlike a fingerprint, they show a write anywhere in it."""
    return status.st_size, status.st_mtime_ns


def absolute_path(path: str | os.PathLike[str]) -> Path:
    """The same file, named without the working folder. Links are resolved only up to the last `..`."""
    parts = Path(path).absolute().parts
    end = max((place + 1 for place, part in enumerate(parts) if part == ".."), default=0)
    return Path(os.path.realpath(Path(*parts[:end])), *parts[end:]) if end else Path(*parts)


class _Draft(io.FileIO):
    """The new contents of `path`. Only here can a failed write be told from the caller's other errors."""

    def __init__(self, partial: Path, path: Path, mode: int) -> None:
        super().__init__(partial, "x+", opener=lambda name, flags: os.open(name, flags, mode))
        self._path = path

    def write(self, data: Any, /) -> int:
        with _blaming(self._path):
            return super().write(data)


def _sync(file: BinaryIO, path: Path) -> None:
    with _blaming(path):
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Name the user's file in an error, not the hidden one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
