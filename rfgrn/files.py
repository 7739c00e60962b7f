"""Atomic writes: a kill or a full disk leaves the old file whole."""

import io
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_DESCRIPTORS = Path("/proc/self/fd")
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"), _DESCRIPTORS)  # /dev/stdout may lead to a regular file


def atomic_write(path: str | os.PathLike[str]) -> AbstractContextManager[BinaryIO]:
    """Open a binary file, readable and seekable, that replaces `path` only once it is complete and on disk.

    The old file's permissions are kept, and a link is followed. A pipe or a device is not replaced, but is
    sent the finished contents. An `OSError` of the writing names `path`.
    """
    path = Path(path).expanduser()
    is_stream = path.exists() and (not path.is_file() or path.parent in _STREAM_FOLDERS)
    return _sent(path) if is_stream else _replacing(path)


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


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    with _blaming(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        old = target.stat() if target.exists() else None
        mode = 0o600 if old else 0o666
        nameless = _open_nameless(target.parent, mode)
        raw = _Draft(path, partial if nameless is None else nameless, mode)
    try:
        with io.BufferedRandom(raw) as file:
            yield file
            _sync(file, path)
            if nameless is not None:
                with _blaming(path):  # only with a `dir_fd`, unused here, does Python follow the link
                    os.link(_DESCRIPTORS / str(nameless), partial, src_dir_fd=nameless)
        with _blaming(path):
            if old:
                _inherit(partial, old)
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _sent(path: Path) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        with _blaming(path), path.open("ab") as stream:
            shutil.copyfileobj(file, stream)


def _open_nameless(folder: Path, mode: int) -> int | None:
    """A descriptor for a file that vanishes with the process. Only Linux has those, and not on NFS."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


class _Draft(io.FileIO):
    """The new contents of `path`. Only here can a failed write be told from the caller's other errors."""

    def __init__(self, path: Path, file: int | Path, mode: int) -> None:
        super().__init__(file, "x+", opener=lambda name, flags: os.open(name, flags, mode))
        self._path = path

    def write(self, data: Any, /) -> int:
        with _blaming(self._path):
            return super().write(data)


def _sync(file: BinaryIO, path: Path) -> None:
    with _blaming(path):
        file.flush()
        os.fsync(file.fileno())


def _inherit(new: Path, old: os.stat_result) -> None:
    """Give `new` the old file's owner, group and permissions, as far as the user and the disk allow."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(OSError):  # it then stays private
        new.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Name the user's file in an error, not the hidden one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
