"""Samples as text, a line for each: CSV with any usual separator, as scripts and spreadsheets save it.

The lines are converted once, a block at a time, to a temporary file of numbers.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from rfgrn.data.captures.metadata import stated_tuning
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat
from rfgrn.data.captures.stretches import Stretch, join_stretches
from rfgrn.data.captures.unpack import BLOCK_BYTES, Unpacker
from rfgrn.errors import InputError

SUFFIXES = ()  # most .csv files are something else
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc")
MAX_LINE_LENGTH = 2**16
MIN_ROWS = 64  # a shorter table is not taken for samples

_HEAD_CHARACTERS = 2**16
_SEPARATORS = (";", "\t", "|", ",", None)  # None is any white space; a comma may also be the decimal mark
_MOST_COLUMNS = 64
_TOLD_BY = 8  # so many lines show how the table is written
_I = re.compile(r"(?<![a-z])(i|re|real\w*|in[-_ ]?phase)(?![a-z])")
_Q = re.compile(r"(?<![a-z])(q|im|imag\w*|quad\w*)(?![a-z])")
_SECONDS = re.compile(r"(t|time)[^a-z]+(s|secs?|seconds)\W*|seconds")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_SETTING = re.compile(  # such as "Sample rate (Hz);2400000" or "fs=2.4M"
    r'([a-z][\w ]*?(?: ?[(\[]\w+[)\]])?)"?\s*[=:,;|\t][\s"]*'
    r"((?>[\d.]+(?:e[-+]?\d+)?)(?!,\d)(?: ?[kMG](?=hz|s|\b))?)",
    re.IGNORECASE,
)
_REMEDY = "give a line for each sample, with columns headed I and Q"


@dataclass(frozen=True)
class _Dialect:
    """How lines hold numbers. With `is_complex` a cell may be one like 1-2j or 1-2i."""

    separator: str | None
    is_complex: bool

    def cells(self, line: str) -> list[str]:
        if self.separator is None:
            return line.split()
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self.separator), [])]

    def numbers(self, lines: list[str], columns: list[int]) -> np.ndarray:
        """Those columns, of shape (n_lines, n_columns). Raises ValueError for any other cell there."""
        text = "\n".join(lines).replace("\N{MINUS SIGN}", "-")
        if self.separator != ",":
            text = text.replace(",", ".")
        elif '"' in text:
            text = re.sub(r'("[-+]?\d+),(?=\d[-+\deE]*")', r"\1.", text)
        if self.is_complex:
            text = re.sub(r"(?<=\d)[iIJ]", "j", text).replace(" ", "" if self.separator else " ")
        return np.loadtxt(
            text.split("\n"), complex if self.is_complex else float,
            comments=None, delimiter=self.separator, usecols=columns, ndmin=2, quotechar='"',
        )  # fmt: skip

    def has_numbers(self, line: str, columns: list[int]) -> bool:
        try:
            return bool(self.numbers([line], columns).size)
        except ValueError:
            return False

    def numeric_columns(self, line: str) -> list[int]:
        cells = self.cells(line)[:_MOST_COLUMNS]
        return [column for column, cell in enumerate(cells) if cell and self.has_numbers(line, [column])]


@dataclass(frozen=True)
class _Table:
    """`columns` are each channel's I and then its Q, or its complex samples. `start` counts lines from 0."""

    dialect: _Dialect
    start: int
    columns: list[int]
    is_labelled: bool
    seconds: int | None
    settings: list[tuple[str, object]]


def recognises(path: Path, head: bytes) -> bool:
    """Whether it is named as text and starts a long table of numbers."""
    return path.suffix.lower() in TEXT_SUFFIXES and b"\0" not in head and bool(_first_rows(_head(path)))


def is_samples(path: Path) -> bool:
    """Whether a table that `recognises` takes has columns of I and Q."""
    try:
        return bool(_table(_head(path)))
    except InputError:
        return False


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    table, times = _table(_head(path)), list[float]()
    data = Unpacker(path).unpack(_blocks(path, table, times))
    channels = len(table.columns) // (1 if table.dialect.is_complex else 2)
    rate_hz, centre_hz, notes = stated_tuning(table.settings, "line")
    if not rate_hz and times and times[-1] > times[0]:
        steps = len(data) // (16 * channels) - 1
        rate_hz, _, _ = stated_tuning([("fs", f"{steps / (times[-1] - times[0]):.6g}")], "")
        notes += ("the rate is from its column of seconds",) * bool(rate_hz)
    if not table.is_labelled:
        notes += (f"columns {', '.join(str(at + 1) for at in table.columns)} are read as I and Q in turn",)
    segments = join_stretches(data.source, [Stretch(0, len(data), centre_hz)], FORMATS["cf64"], channels)
    return [Recording(str(path), segments, rate_hz, "text", path, notes=notes, declares_iq=table.is_labelled)]


def _head(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return (file.read(_HEAD_CHARACTERS) + "\n" * (not file.read(1))).split("\n")[:-1]


def _is_blank(line: str) -> bool:
    """Empty rows and comments."""
    return line.lstrip(' \t,;|"\n')[:1] in ("", "#", "%")


def _first_rows(lines: list[str]) -> tuple[_Dialect, list[int], list[int]] | None:
    """The dialect, the numbers of the table's lines, and its columns of numbers."""
    kept = [number for number, line in enumerate(lines) if not _is_blank(line)]
    if len(kept) < MIN_ROWS or not any(re.search(r"\d", lines[number]) for number in kept):
        return None
    probes = [lines[number] for number in kept[-_TOLD_BY:]]  # past any title, and before any fault
    is_complex = any(re.search(r"\d ?[-+] ?[\d.,e+-]+[ij](?!\w)", line, re.IGNORECASE) for line in probes)
    for separator in _SEPARATORS:
        if not is_complex and separator and not all(separator in line for line in probes[:-1]):
            continue
        dialect = _Dialect(separator, is_complex)
        shapes = [dialect.numeric_columns(line) for line in probes]
        columns = max(shapes, key=shapes.count)
        if len(columns) > (not is_complex) and 2 * shapes.count(columns) > len(shapes):
            first = next(at for at, row in enumerate(kept) if _starts_table(dialect, lines[row], columns))
            # pandas heads columns with their numbers, which among floats or after an index are no sample.
            cells = dialect.cells(lines[kept[first]])
            first += cells == ["", "0", "1"] or (cells == ["0", "1"] and "." in "".join(probes))
            return dialect, kept[first:], columns
    return None


def _starts_table(dialect: _Dialect, line: str, columns: list[int]) -> bool:
    """Whether it has those columns and no words in them. A missing number is a fault, and no title."""
    cells = dialect.cells(line)
    filled = [column for column in columns if column >= len(cells) or cells[column]]
    return bool(filled) and dialect.has_numbers(line, filled)


def _table(lines: list[str]) -> _Table:
    if not (found := _first_rows(lines)):
        raise InputError(f"is text without a table of samples; {_REMEDY}")
    dialect, rows, numeric = found
    heading, start = _heading(dialect, lines[: rows[0]])
    names = {column: heading[column] for column in numeric if column < len(heading)}
    i, q = ([column for column, name in names.items() if part.search(name)] for part in (_I, _Q))
    seconds = next((column for column, name in names.items() if _SECONDS.fullmatch(name)), None)
    is_labelled = dialect.is_complex or (len(i) == len(q) > 0 and not set(i) & set(q))
    if is_labelled and not dialect.is_complex:
        columns = [column for pair in zip(i, q, strict=True) for column in pair]
    else:
        values = _checked_numbers(dialect, [lines[row] for row in rows], numeric, rows)
        counts_up = (np.diff(values.real, axis=0) >= 0).all(axis=0) & (values.real[-1] > values.real[0])
        columns = [column for column, is_axis in zip(numeric, counts_up, strict=True) if not is_axis]
        is_titled = len(names) == len(numeric) > 1 and all(names[column] for column in columns)
        is_polar = is_titled and re.search("mag|amp|abs|phase|angle|db", " ".join(names.values()))
        if is_polar or len(columns) not in ((1, 2, 3, 4) if is_labelled else (2,) if is_titled else (2, 4)):
            raise InputError(f"is a table in which no columns are plainly I and Q; {_REMEDY}")
    split = (dialect.cells(lines[row]) for row in rows)
    _refuse_grouped([cells[column] for cells in split for column in columns if column < len(cells)])
    settings = [found for line in lines[: rows[0]] for found in _SETTING.findall(line[:200])]
    return _Table(dialect, start, columns, is_labelled, seconds, settings)


def _heading(dialect: _Dialect, above: list[str]) -> tuple[list[str], int]:
    """The columns' names, with any units from the line below, and the line where samples should start."""
    rows = [number for number, line in enumerate(above) if line.strip(' \t,;|"')]
    cells = {row: [cell.lower() for cell in dialect.cells(above[row].lstrip("#% "))] for row in rows[-3:]}
    for row in reversed(cells):
        if len(cells[row]) > 1 and all(any(map(part.search, cells[row])) for part in (_I, _Q)):
            below = [later for later in cells if later > row and not _is_blank(above[later])]
            if below and not re.search(r"\d", above[below[0]]):
                named = zip_longest(cells[row], cells[below[0]], fillvalue="")
                return [f"{name} {unit}" for name, unit in named], below[0] + 1
            return cells[row], row + 1
    return cells[rows[-1]] if rows else [], len(above)


def _refuse_grouped(cells: list[str]) -> None:
    """Where only numbers of 1,000 and more have a mark, it parts thousands, and would be misread."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    if 0 < len(marked) < len(cells) and all(map(_GROUPED.fullmatch, marked)):
        raise InputError(f"has {marked[0]!r}, whose mark may part thousands; save it without such marks")


def _checked_numbers(dialect: _Dialect, lines: list[str], columns: list[int], rows: list[int]) -> np.ndarray:
    """`rows` are the lines' numbers, from 0."""
    try:
        return dialect.numbers(lines, columns)
    except ValueError as error:
        row, line = next(
            pair for pair in zip(rows, lines, strict=True) if not dialect.has_numbers(pair[1], columns)
        )
        raise InputError(
            f"has {line.strip()!r:.60} on line {row + 1:,}, where I and Q should be; mend or delete that line"
        ) from error


def _blocks(path: Path, table: _Table, times: list[float]) -> Iterator[bytes]:
    """The samples as cf64. `times` is given the first and last second of each block."""
    columns, done = table.columns + ([] if table.seconds is None else [table.seconds]), table.start
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        list(islice(file, table.start))
        while text := file.read(BLOCK_BYTES):
            text += (rest := file.readline(MAX_LINE_LENGTH))
            if len(rest) == MAX_LINE_LENGTH:
                raise InputError(f"has a line of over {MAX_LINE_LENGTH:,} characters; {_REMEDY}")
            lines = text.removesuffix("\n").split("\n")
            rows = [row for row, line in enumerate(lines, done) if not _is_blank(line)]
            if rows:
                values = _checked_numbers(table.dialect, [lines[row - done] for row in rows], columns, rows)
                times += values.real[[0, -1], -1].tolist() * (table.seconds is not None)
                yield values[:, : len(table.columns)].tobytes()
            done += len(lines)
