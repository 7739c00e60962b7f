"""Where ``rfgrn score`` puts its results."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rfgrn.data.captures.recording import Recording
from rfgrn.errors import InputError
from rfgrn.files import atomic_write
from rfgrn.report import signal_csv, signal_table
from rfgrn.report.readable import printable
from rfgrn.score.results import Result

if TYPE_CHECKING:
    from rfgrn.report.capture_page import CapturePage

_SUFFIXES = {"--csv": (".csv",), "--html": (".html", ".htm")}


@dataclass
class Outputs:
    """Standard output, the CSV and the page. Each result goes out as soon as it is given.

    Attributes
    ----------
    latest : str or None
        The name of the last capture that had a result.
    """

    as_json: bool
    as_table: bool
    write_csv: Callable[[bytes], object] | None = None
    page: "CapturePage | None" = None
    failed: bool = False
    latest: str | None = None

    def show(self, recording: Recording, result: Result) -> None:
        """Put out one recording."""
        self._record(result)
        warnings = signal_table.remarks("Warning", result.warnings)
        tally = signal_table.tally(result, len(result.signals))
        self._print([*signal_table.heading(result), *warnings, *signal_table.rows(result), f"  {tally}", ""])
        if self.page:
            self.page.add(recording, result)

    def follow(self, name: str, results: Iterable[Result]) -> None:
        """Put out a stream as one growing table."""
        last, count = None, 0
        try:
            for result in results:
                self._record(result)
                if last is None:
                    self._print(signal_table.heading(result))
                else:
                    self._print(signal_table.remarks("Note", _new(result.notes, last.notes)))
                self._print(
                    signal_table.remarks("Warning", _new(result.warnings, last.warnings if last else ()))
                )
                self._print(signal_table.rows(result, first=count + 1))
                last, count = result, count + len(result.signals)
        except InputError as error:
            self.fail(name, error)  # what was found before the source failed is kept
        if last:
            self._print([f"  {signal_table.tally(last, count)}; {last.dropped_samples:,} samples dropped"])

    def tell(self, message: str) -> None:
        """Say something on standard error."""
        click.echo(f"rfgrn: {printable(message)}", err=True)

    def fail(self, name: str, error: Exception) -> None:
        """Say in one line why a capture could not be scored."""
        cause = str(error)
        if not isinstance(error, InputError):
            cause = f"{name}: failed ({type(error).__name__}: {error}); check it with `rfgrn info`"
        self.failed = True
        self.tell(cause)
        if self.as_json and name != self.latest:  # a capture that has its line gets no second one
            click.echo(json.dumps({"file": name, "error": cause}))
        if self.page:
            self.page.failures.append(cause)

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
    *, as_json: bool, csv: Path | None, html: Path | None, inputs: list[Path]
) -> Iterator[Outputs]:
    """The outputs, whose files are checked now and put in place at the end."""
    prints_csv = csv == Path("-")
    if prints_csv and as_json:
        raise InputError("--json and --csv - would both print; give --csv a file")
    if csv and html and csv.resolve() == html.resolve():
        raise InputError(f"{csv}: is given to both --csv and --html; give each its own file")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a name may hold what the terminal's code page lacks
    outputs = Outputs(as_json, as_table=not as_json and not prints_csv)
    with ExitStack() as files:
        if csv:
            write = _echo if prints_csv else _writer(files, csv, "--csv", inputs)
            write(signal_csv.HEADER.encode())
            outputs.write_csv = write
        if html:
            write_page = _writer(files, html, "--html", inputs)
            from rfgrn.report.capture_page import CapturePage

            outputs.page = CapturePage()
        yield outputs
        if outputs.latest is None:
            raise click.exceptions.Exit(1)  # nothing was scored, so earlier reports stay as they are
        if outputs.page:
            write_page(outputs.page.html().encode())


def _writer(files: ExitStack, out: Path, option: str, inputs: list[Path]) -> Callable[[bytes], object]:
    """A capture has files that the command does not name, so nothing of another kind is ever replaced."""
    out, suffixes = out.expanduser(), _SUFFIXES[option]
    if out.exists():
        if any(path.exists() and out.samefile(path) for path in inputs):
            raise InputError(f"{out}: is also an input; give {option} another name")
        if not out.is_file() or (out.stat().st_size and out.resolve().suffix.lower() not in suffixes):
            raise InputError(
                f"{out}: exists and may be a capture; give {option} a name ending in {suffixes[0]}"
            )
    elif option == "--html" and out == Path("-"):
        raise InputError("a page cannot be printed; give --html a name ending in .html")
    try:
        return files.enter_context(atomic_write(out)).write
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written ({error.strerror}); give {option} another place"
        ) from error


def _echo(data: bytes) -> None:
    click.echo(data, nl=False)


def _new(texts: tuple[str, ...], seen: tuple[str, ...]) -> list[str]:
    return [text for text in texts if text not in seen]
