"""Which folder a sweep works in, so that the same command resumes and no other replaces its report."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

import click

from rfgrn.files import atomic_write

_CLAIM = "unfinished.txt"  # holds the options of the command that is at work in a folder


def current_claim() -> bytes:
    """What makes two commands the same sweep: all but where the work runs."""
    given = click.get_current_context().params
    return ascii([(name, given[name]) for name in sorted(given.keys() - {"scheduler", "jobs"})]).encode()


def free_folder(claim: bytes) -> Path:
    """The folder that this very sweep left unfinished, or else a new one, so that nothing is replaced."""
    unfinished = (
        path for path in sorted(Path().glob(f"sweep-report*/{_CLAIM}")) if path.read_bytes() == claim
    )
    names = chain(["sweep-report"], (f"sweep-report-{number}" for number in count(2)))
    return next(chain((path.parent for path in unfinished), (Path(n) for n in names if not Path(n).exists())))


@contextmanager
def claimed(out: Path, claim: bytes) -> Iterator[None]:
    """Mark `out` as this sweep's for as long as it holds work to resume."""
    with atomic_write(out / _CLAIM) as file:
        file.write(claim)
    try:
        yield
    finally:
        if not any(out.glob("*.resume/*.checkpoint")):
            (out / _CLAIM).unlink(missing_ok=True)
            with suppress(OSError):  # it is empty only if the command was refused
                out.rmdir()
