"""Where ``rfgrn score`` puts its results."""

import errno
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rfgrn.cli import options, overwriting
from rfgrn.errors import InputError
from rfgrn.files import atomic_write, growing_file
from rfgrn.report import signals
from rfgrn.report.text import printable
from rfgrn.score.results import Failure, Outcome, Result, failure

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
    outlasts_stdout : bool
        A closed pipe or terminal must not end the scoring, since a file or a stream depends on it.
    broken : OSError or None
        Why an output could take no more, while the others went on.
    """

    as_json: bool
    as_table: bool
    write_csv: Callable[[bytes], object] | None = None
    page: CapturePage | None = None
    draw: Draw | None = None
    failed: bool = False
    latest: str | None = None
    outlasts_stdout: bool = False
    broken: OSError | None = None
    _is_heard: bool = True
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
        self._print([f"  {signals.tally(result, len(result.signals))}", ""])
        self._growing = None
        if self.page:
            self.page.add(result, outcome.drawing)

    def follow(self, name: str, results: Iterable[Result], stop: Callable[[], None]) -> None:
        """Put out a stream as one growing table. If an output breaks, `stop` it; the others get the rest."""
        try:
            for result in results:
                try:
                    self._record(result)
                except OSError as error:
                    self.broken, self.write_csv = self.broken or error, None
                    self._record(result)
                self._grow(result)
                if self.broken:
                    stop()
        except Exception as error:
            self._fail(failure(name, error, "record it and score the file"))  # what was found is kept
        if last := self._growing:
            tally = signals.tally(last, self._count)
            self._print([f"  {tally}; {last.dropped_samples:,} samples dropped"])
            if last.dropped_samples and not self.failed:
                cause = f"{last.dropped_samples:,} samples were dropped, so signals may be missing"
                self._fail(Failure(name, f"{name}: {cause}; try a lower rate"))

    def _grow(self, result: Result) -> None:
        """Begin a table, or add to it what is new."""
        if last := self._growing:
            self._print(signals.remarks("Note", _new(result.notes, last.notes)))
        else:
            self._count = 0
            self._print(signals.heading(result))
        self._print(signals.remarks("Warning", _new(result.warnings, last.warnings if last else ())))
        self._print(signals.rows(result, first=self._count + 1))
        self._growing, self._count = result, self._count + len(result.signals)

    def tell(self, message: str) -> None:
        """Say something on standard error."""
        with suppress(OSError):  # a terminal that has hung up
            click.echo(f"rfgrn: {printable(message)}", err=True)

    def echo(self, text: str | bytes) -> None:
        """Put something on standard output, for as long as that takes it."""
        try:
            if self._is_heard:
                click.echo(text, nl=False)
        except OSError as error:
            is_closed = error.errno == errno.EINVAL  # as Windows reports a closed pipe
            broken = BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) if is_closed else error
            if not self.outlasts_stdout:
                raise broken from None
            self.broken, self._is_heard = self.broken or broken, False

    def _fail(self, failed: Failure) -> None:
        self.failed = True
        self.tell(failed.cause)
        if self.as_json and failed.file != self.latest:  # a capture that has its line gets no second one
            self.echo(json.dumps({"file": failed.file, "error": failed.cause}) + "\n")
        if self.page:
            self.page.failures.append(failed.cause)

    def _record(self, result: Result) -> None:
        self.latest = result.file
        if self.write_csv:
            self.write_csv(signals.csv_rows(result).encode())
        if self.as_json:
            self.echo(json.dumps(result.to_dict(), allow_nan=False) + "\n")

    def _print(self, lines: Iterable[str]) -> None:
        if self.as_table:
            self.echo("".join(f"{line}\n" for line in lines))


@contextmanager
def open_outputs(
    as_json: bool, csv: Path | None, html: Path | None, *, inputs: list[Path], live: bool = False
) -> Iterator[Outputs]:
    """The outputs. Their files are checked now and put in place at the end, but a `live` CSV grows."""
    prints_csv = csv == Path("-")
    if prints_csv and as_json:
        raise InputError("--json and --csv - would both print; give --csv a file")
    if html == Path("-"):
        raise InputError("a page cannot be printed; give --html a name ending in .html")
    if csv and html and csv.resolve() == html.resolve():
        raise InputError(f"{csv}: is given to both --csv and --html; give each its own file")
    outputs = Outputs(as_json, as_table=not as_json and not prints_csv)
    outputs.outlasts_stdout = bool(live or html or (csv and not prints_csv))
    with ExitStack() as files:
        header = signals.HEADER.encode()
        if prints_csv:
            outputs.write_csv = outputs.echo
            outputs.echo(header)
        elif csv:
            options.check_output(csv, *inputs, kind=overwriting.SIGNALS, option="--csv")
            if live:
                outputs.write_csv = files.enter_context(growing_file(csv, header))
            else:
                outputs.write_csv = files.enter_context(atomic_write(csv)).write
                outputs.write_csv(header)
        if html:
            options.check_output(html, *inputs, kind=overwriting.PAGE, option="--html")
            write_page = files.enter_context(atomic_write(html)).write
            from rfgrn.report.capture_page import CapturePage, draw

            outputs.page, outputs.draw = CapturePage(), draw
        yield outputs
        if outputs.latest is None:
            raise click.exceptions.Exit(1)  # nothing was scored, so earlier reports stay as they are
        if outputs.page:
            write_page(outputs.page.html().encode())
    if outputs.broken:
        raise outputs.broken


def _new(texts: tuple[str, ...], seen: tuple[str, ...]) -> list[str]:
    return [text for text in texts if text not in seen]
