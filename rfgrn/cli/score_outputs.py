"""Where ``rfgrn score`` puts its results."""

import errno
import json
import os
import textwrap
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
from rfgrn.report.text import counted, printable
from rfgrn.score.results import Failure, Outcome, Result, Signal, failure

if TYPE_CHECKING:
    from rfgrn.report.capture_page import CapturePage
    from rfgrn.score.task import Draw

_MANY_ROWS = 8  # past this, a table gives its emitters, unless each row is one
_DETAILS = textwrap.TextWrapper(80, " " * 6, " " * 6, break_on_hyphens=False)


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
    _clips: int = 0
    _demodulated: int = 0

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
        is_grouped = len(result.signals) > max(_MANY_ROWS, len(result.emitters)) and bool(result.emitters)
        self._grow(rest, grouped=is_grouped and rest is result)
        if is_grouped and rest is not result:  # its rows went out before its emitters were known
            self._print(["", *signals.emitter_rows(result)])
        self._print([f"  {_tally(result, len(result.signals))}", ""])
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
            if self._count > 1 and last.emitters:
                self._print(["", *signals.emitter_rows(last)])
            tally = _tally(last, self._count)
            self._print([f"  {tally}; {last.dropped_samples:,} samples dropped"])
            if last.dropped_samples and not self.failed:
                cause = f"{last.dropped_samples:,} samples were dropped, so signals may be missing"
                self._fail(Failure(name, f"{name}: {cause}; try a lower rate"))

    def clips_written(self, folder: Path, *, symbols: bool) -> str:
        """A line on the clips of all results so far."""
        line = f"{counted(self._clips, 'clip')} in {folder}"
        if symbols:
            line += f", {self._demodulated:,} with symbols"
            line += "; those need readable OOK, FSK, PSK or QAM" * (self._demodulated < self._clips)
        return line

    def _grow(self, result: Result, *, grouped: bool = False) -> None:
        """Begin a table, or add to it what is new. In a `grouped` one, the emitters have the details."""
        if last := self._growing:
            self._print(signals.remarks("Note", _new(result.notes, last.notes)))
        else:
            self._count = 0
            self._print(signals.heading(result))
        self._print(signals.remarks("Warning", _new(result.warnings, last.warnings if last else ())))
        self._print(_grouped_rows(result) if grouped else _detailed_rows(result, self._count + 1))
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
        self._clips += sum(signal.clip is not None for signal in result.signals)
        self._demodulated += sum(signal.n_symbols is not None for signal in result.signals)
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


def _detailed_rows(result: Result, first: int) -> Iterator[str]:
    """The table's rows, each with its parameters and suggested systems under it."""
    lines = list(signals.rows(result, first))
    yield from lines[: (titles := len(lines) - len(result.signals))]
    for line, signal in zip(lines[titles:], result.signals, strict=True):
        yield line
        yield from _DETAILS.wrap(signals.details(signal, result))


def _grouped_rows(result: Result) -> Iterator[str]:
    """The emitters, and then the rows. Each names its emitter, which has its family and its details."""
    yield from ("", *signals.emitter_rows(result), "")
    shown = [*signals.columns(result), signals.Column[Signal]("By", 3, lambda s: f"E{(s.emitter or 0) + 1}")]
    yield f"  # {' '.join(column.title.rjust(column.width) for column in shown)}  Label"
    for number, signal in enumerate(result.signals, 1):
        cells = " ".join(column.cell(signal).rjust(column.width) for column in shown)
        yield f"{number:>3} {cells}  {printable(signal.label)}"


def _tally(result: Result, count: int) -> str:
    """Such as "198 signals in 6 s", where the time is that which was scored."""
    if result.span:
        length, rate_hz = result.span[1] - result.span[0], result.sample_rate_hz
        result = replace(result, n_samples=length, duration_s=length / rate_hz if rate_hz else None)
    return signals.tally(result, count)


def _new(texts: tuple[str, ...], seen: tuple[str, ...]) -> list[str]:
    return [text for text in texts if text not in seen]
