"""Which folder a sweep works in, so that the same command resumes and no other replaces its report."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import click

from rfgrn.cli import options
from rfgrn.cli.folder_lock import InUse, locked
from rfgrn.errors import InputError
from rfgrn.files import atomic_write

_NAME = "sweep-report"
_CLAIM = "unfinished.txt"  # holds the options of the command that chose a folder, while it has work to resume


@contextmanager
def report_folder(out: Path | None) -> Iterator[Path]:
    """Lock `out` or, for None, the folder that this very sweep left unfinished, or else a new one."""
    with ExitStack() as stack:
        if out:
            options.check_output(out / "report.html")
            stack.enter_context(locked(out := out.expanduser()))
        else:
            out = _unfinished(claim := _claim(), stack) or _new(claim, stack)
        try:
            yield out
        finally:
            if not any(out.glob("*.resume/*.checkpoint")):
                (out / _CLAIM).unlink(missing_ok=True)


def _claim() -> bytes:
    """What makes two commands the same sweep: all but where the work runs."""
    given = click.get_current_context().params
    return ascii([(name, given[name]) for name in sorted(given.keys() - {"scheduler", "jobs"})]).encode()


def _unfinished(claim: bytes, stack: ExitStack) -> Path | None:
    for path in sorted(Path().glob(f"{_NAME}*/{_CLAIM}")):
        with suppress(InUse, FileNotFoundError, PermissionError), ExitStack() as attempt:
            if path.read_bytes() == claim:
                attempt.enter_context(locked(path.parent))
                if path.exists():  # its sweep may have finished just now
                    stack.push(attempt.pop_all())
                    return path.parent
    return None


def _new(claim: bytes, stack: ExitStack) -> Path:
    """Of several commands that make the same folder at once, only one succeeds."""
    for number in count(1):
        folder = Path(_NAME if number == 1 else f"{_NAME}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(
                f"{folder}: cannot be written ({error.strerror}); give --out another place"
            ) from error
        break
    stack.enter_context(locked(folder))
    with atomic_write(folder / _CLAIM) as file:
        file.write(claim)
    return folder
