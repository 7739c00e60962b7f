"""A capture's signals as a table, for a terminal of 80 columns and for the page."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from typing import NamedTuple

from rfgrn.data.captures.quantities import format_hz
from rfgrn.report.text import counted, csv_text, printable, seconds
from rfgrn.score.results import Result, Signal

_WIDTH = 80

_KEYS = [field.name for field in fields(Signal)]
_DIGITS = 12  # a hertz at a few gigahertz, and a sample after some hours
HEADER = csv_text([["file", "sample_rate_hz", *_KEYS]])


class Column(NamedTuple):
    """A right-aligned column."""

    title: str
    width: int
    cell: Callable[[Signal], str]


def _baud(signal: Signal) -> str:
    return format_hz(signal.symbol_rate_hz, "", 4).replace(" ", "") if signal.symbol_rate_hz else "-"


def _frequency(signal: Signal) -> str:
    return "-" if signal.frequency_hz is None else f"{signal.frequency_hz / 1e6:.4f}"


def _snr(signal: Signal) -> str:
    return "-" if signal.snr_db is None else f"{'>' * signal.snr_is_lower_bound}{round(signal.snr_db)} dB"


_IN_SAMPLES = (
    Column("Start", 9, lambda s: str(s.start_sample)),
    Column("Length", 7, lambda s: str(s.n_samples)),
    Column("Offset", 8, lambda s: f"{s.offset:+.5f}"),
    Column("Width", 8, lambda s: f"{s.bandwidth:.6f}"),
    Column("Symbols", 8, lambda s: f"{s.symbol_rate:.6f}" if s.symbol_rate else "-"),
)
_TIMES = (
    Column("Start s", 8, lambda s: f"{s.start_s:.4f}"),
    Column("Length", 7, lambda s: seconds(s.duration_s or 0)),
)
_FREQUENCY = Column("MHz", 10, _frequency)
_OFFSET = Column("Offset kHz", 10, lambda s: f"{(s.offset_hz or 0) / 1e3:+.3f}")
_RATES = (Column("Width", 8, lambda s: format_hz(s.bandwidth_hz or 0, digits=3)), Column("Baud", 6, _baud))
_QUALITY = (
    Column("SNR", 6, _snr),
    Column("Confidence", 10, lambda s: f"{s.confidence:.2f}" if s.confidence else "-"),
)
_CHANNEL = Column("Ch", 2, lambda s: str(s.channel))


def columns(result: Result) -> list[Column]:
    """What is shown of each signal between its number and its label, in the best units that are known."""
    channel = [_CHANNEL] if len(result.health) > 1 else []
    if result.sample_rate_hz is None:
        return [*channel, *_IN_SAMPLES, *_QUALITY]
    tuned = result.centre_hz is not None or any(s.frequency_hz is not None for s in result.signals)
    return [*channel, *_TIMES, _FREQUENCY if tuned else _OFFSET, *_RATES, *_QUALITY]


def label(signal: Signal) -> str:
    """Its label, with its family where that says more."""
    family = "" if signal.family in (signal.label.lower(), "unknown") else f" ({signal.family})"
    return f"{printable(signal.label)}{family}{' ...' if signal.ongoing else ''}"


def setting(result: Result) -> str:
    """The format, the rate and the centre frequency."""
    facts = [printable(result.format)]
    if result.sample_rate_hz:
        facts.append(format_hz(result.sample_rate_hz, "S/s", 7))
    else:
        facts.append("rate unknown, so in samples and cycles a sample")
    if result.centre_hz is not None:
        facts.append(f"centre {format_hz(result.centre_hz)}")
    return ", ".join(facts)


def tally(result: Result, n_signals: int) -> str:
    """Such as "2 signals in 524 ms"."""
    length = seconds(result.duration_s) if result.duration_s else counted(result.n_samples, "sample")
    return f"{counted(n_signals, 'signal') if n_signals else 'No signals'} in {length}"


def heading(result: Result) -> list[str]:
    """The lines above a table: the name, then the `setting` and the notes."""
    return [printable(result.file), *_wrapped(setting(result)), *remarks("Note", result.notes)]


def rows(result: Result, first: int = 1) -> Iterator[str]:
    """A line for each signal, numbered from `first`, and the titles above number 1."""
    shown = columns(result)
    for number, signal in enumerate(result.signals, first):
        if number == 1:
            yield _line("#", [column.title.rjust(column.width) for column in shown], "Label")
        yield _line(str(number), [column.cell(signal).rjust(column.width) for column in shown], label(signal))


def remarks(kind: str, texts: Iterable[str]) -> list[str]:
    """Notes or warnings, wrapped."""
    return [line for text in texts for line in _wrapped(f"{kind}: {printable(text)}")]


def _line(number: str, cells: list[str], name: str) -> str:
    return f"{number:>3} {' '.join(cells)}  {name}"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)


def csv_rows(result: Result) -> str:
    """A line of CSV for each signal, to follow `HEADER`. The columns are the keys of the JSON."""
    start = [printable(result.file), result.sample_rate_hz]
    return csv_text(([*start, *_cells(signal)] for signal in result.signals), digits=_DIGITS)


def _cells(signal: Signal) -> list[object]:
    runners_up = "; ".join(f"{other.label} {other.probability:.3f}" for other in signal.runners_up)
    texts = {"label": printable(signal.label), "runners_up": printable(runners_up)}
    return [texts.get(key, getattr(signal, key)) for key in _KEYS]
