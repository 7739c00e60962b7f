"""Where ``rfgrn score`` puts its results."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rfgrn.cli import options, overwriting
from rfgrn.errors import InputError
from rfgrn.files import atomic_write
from rfgrn.report import signal_csv, signal_table
from rfgrn.report.readable import printable
from rfgrn.score.outcomes import Failure, Outcome, failure
from rfgrn.score.results import Result

if TYPE_CHECKING:
    from rfgrn.report.capture_page import CapturePage
    from rfgrn.score.task import Draw


@dataclass
class Outputs:
    """Standard output, the CSV and the page. Each result goes out as soon as it is given.

    Attributes
    ----------
    draw : callable or None
        What the page needs done with each recording.
    latest : str or None
        The name of the last capture that had a result.
    """

    as_json: bool
    as_table: bool
    write_csv: Callable[[bytes], object] | None = None
    page: CapturePage | None = None
    draw: Draw | None = None
    failed: bool = False
    latest: str | None = None
    _growing: Result | None = None  # the last part of a table that is not finished
    _count: int = 0  # its rows

    @property
    def prints_rows(self) -> bool:
        """Whether rows may go out as they are found. JSON has one line for them, and a page numbers them."""
        return not self.as_json and self.page is None

    def show_early(self, result: Result) -> None:
        """Print the latest signals of a long capture, ahead of its outcome."""
        if self.as_table:
            self._grow(result)
        else:
            self._growing = result
            self._record(result)

    def show(self, outcome: Outcome) -> None:
        """Put out one recording, or why that cannot be done."""
        if isinstance(outcome, Failure):
            self._growing = None
            self._fail(outcome)
            return
        result = outcome.result
        rest = replace(result, signals=()) if self._growing else result
        self._record(result if self.as_table else rest)
        self._grow(rest)
        self._print([f"  {signal_table.tally(result, len(result.signals))}", ""])
        self._growing = None
        if self.page:
            self.page.add(result, outcome.drawing)

    def follow(self, name: str, results: Iterable[Result]) -> None:
        """Put out a stream as one growing table."""
        try:
            for result in results:
                self._record(result)
                self._grow(result)
        except OSError:  # an output's, such as a closed pipe
            raise
        except Exception as error:
            self._fail(failure(name, error, "record it and score the file"))  # what was found is kept
        if last := self._growing:
            tally = signal_table.tally(last, self._count)
            self._print([f"  {tally}; {last.dropped_samples:,} samples dropped"])

    def _grow(self, result: Result) -> None:
        """Begin a table, or add to it what is new."""
        if last := self._growing:
            self._print(signal_table.remarks("Note", _new(result.notes, last.notes)))
        else:
            self._count = 0
            self._print(signal_table.heading(result))
        self._print(signal_table.remarks("Warning", _new(result.warnings, last.warnings if last else ())))
        self._print(signal_table.rows(result, first=self._count + 1))
        self._growing, self._count = result, self._count + len(result.signals)

    def tell(self, message: str) -> None:
        """Say something on standard error."""
        click.echo(f"rfgrn: {printable(message)}", err=True)

    def _fail(self, failed: Failure) -> None:
        self.failed = True
        self.tell(failed.cause)
        if self.as_json and failed.file != self.latest:  # a capture that has its line gets no second one
            click.echo(json.dumps({"file": failed.file, "error": failed.cause}))
        if self.page:
            self.page.failures.append(failed.cause)

    def _record(self, result: Result) -> None:
        self.latest = result.file
        if self.write_csv:
            self.write_csv(signal_csv.csv_rows(result).encode())
        if self.as_json:
            click.echo(json.dumps(result.to_dict(), allow_nan=False))

    def _print(self, lines: Iterable[str]) -> None:
        if self.as_table:
            click.echo("".join(f"{line}\n" for line in lines), nl=False)


@contextmanager
def open_outputs(
    as_json: bool, csv: Path | None, html: Path | None, *, inputs: list[Path]
) -> Iterator[Outputs]:
    """The outputs, whose files are checked now and put in place at the end."""
    prints_csv = csv == Path("-")
    if prints_csv and as_json:
        raise InputError("--json and --csv - would both print; give --csv a file")
    if html == Path("-"):
        raise InputError("a page cannot be printed; give --html a name ending in .html")
    if csv and html and csv.resolve() == html.resolve():
        raise InputError(f"{csv}: is given to both --csv and --html; give each its own file")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may hold what the terminal's code page lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    outputs = Outputs(as_json, as_table=not as_json and not prints_csv)
    with ExitStack() as files:

        def writer(out: Path, kind: overwriting.Kind, option: str) -> Callable[[bytes], object]:
            options.check_output(out, *inputs, kind=kind, option=option)
            return files.enter_context(atomic_write(out)).write

        if csv:
            write = _echo if prints_csv else writer(csv, overwriting.SIGNALS, "--csv")
            write(signal_csv.HEADER.encode())
            outputs.write_csv = write
        if html:
            write_page = writer(html, overwriting.PAGE, "--html")
            from rfgrn.report.capture_page import CapturePage, draw

            outputs.page, outputs.draw = CapturePage(), draw
        yield outputs
        if outputs.latest is None:
            raise click.exceptions.Exit(1)  # nothing was scored, so earlier reports stay as they are
        if outputs.page:
            write_page(outputs.page.html().encode())


def _echo(data: bytes) -> None:
    click.echo(data, nl=False)


def _new(texts: tuple[str, ...], seen: tuple[str, ...]) -> list[str]:
    return [text for text in texts if text not in seen]
