"""One command at a time in a folder of results or checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rfgrn.errors import InputError

_LOCK = "in-use.lock"


class InUse(InputError):
    """Another command is at work in a folder."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other commands out until this one ends or is killed. If left empty, it goes."""
    from filelock import FileLock, Timeout

    folder = folder.expanduser()
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InUse(
            f"{folder}: another command is at work there; wait for it, or give another --out"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes the file on release instead
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            folder.rmdir()
