"""A capture's signals and emitters as tables, for a terminal of 80 columns and for the page."""

import json
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

from rfgrn.data.captures.quantities import format_hz
from rfgrn.report.text import counted, csv_text, printable, seconds
from rfgrn.score.results import Emitter, Result, Signal

_WIDTH = 80
_MOST_EMITTERS = 40  # in a terminal
_MOST_CHANNELS = 4  # of a hopper that are listed one by one
_NAMES = {"evm": "EVM", "roll_off": "roll-off", "ctcss": "CTCSS"}

_KEYS = [field.name for field in fields(Signal)]
_DIGITS = 12  # a hertz at a few gigahertz, and a sample after some hours
HEADER = csv_text([["file", "sample_rate_hz", *_KEYS]])


@dataclass(frozen=True)
class Column[Row]:
    """A right-aligned column."""

    title: str
    width: int
    cell: Callable[[Row], str]


def _baud(signal: Signal | Emitter) -> str:
    return format_hz(signal.symbol_rate_hz, "", 4).replace(" ", "") if signal.symbol_rate_hz else "-"


def _frequency(signal: Signal) -> str:
    return "-" if signal.frequency_hz is None else f"{signal.frequency_hz / 1e6:.4f}"


def _snr(signal: Signal) -> str:
    return "-" if signal.snr_db is None else f"{'>' * signal.snr_is_lower_bound}{round(signal.snr_db)} dB"


def confidence(signal: Signal | Emitter) -> str:
    """To two places. An unknown signal has none."""
    return f"{signal.confidence:.2f}" if signal.confidence else "-"


_IN_SAMPLES: tuple[Column[Signal], ...] = (
    Column("Start", 9, lambda s: str(s.start_sample)),
    Column("Length", 7, lambda s: str(s.n_samples)),
    Column("Offset", 8, lambda s: f"{s.offset:+.5f}"),
    Column("Width", 8, lambda s: f"{s.bandwidth:.6f}"),
    Column("Symbols", 8, lambda s: f"{s.symbol_rate:.6f}" if s.symbol_rate else "-"),
)
_TIMES: tuple[Column[Signal], ...] = (
    Column("Start s", 8, lambda s: f"{s.start_s:.4f}"),
    Column("Length", 7, lambda s: seconds(s.duration_s or 0)),
)
_FREQUENCY = Column("MHz", 10, _frequency)
_OFFSET = Column[Signal]("Offset kHz", 10, lambda s: f"{(s.offset_hz or 0) / 1e3:+.3f}")
_RATES: tuple[Column[Any], ...] = (
    Column("Width", 8, lambda s: format_hz(s.bandwidth_hz or 0, digits=3)),
    Column("Baud", 6, _baud),
)
_SNR = Column("SNR", 6, _snr)
_CONFIDENCE = Column("Confidence", 10, confidence)
_CHANNEL = Column[Any]("Ch", 2, lambda s: str(s.channel))


def columns(result: Result) -> list[Column[Signal]]:
    """What is shown of each signal between its number and its label, in the best units that are known."""
    channel = [_CHANNEL] if len(result.health) > 1 else []
    if result.sample_rate_hz is None:
        return [*channel, *_IN_SAMPLES, _SNR, _CONFIDENCE]
    tuned = result.centre_hz is not None or any(s.frequency_hz is not None for s in result.signals)
    return [*channel, *_TIMES, _FREQUENCY if tuned else _OFFSET, *_RATES, _SNR, _CONFIDENCE]


def emitter_columns(result: Result) -> list[Column[Emitter]]:
    """The same for each emitter. A hopper's channels are among its `details`."""
    title, values, form = _channel_unit(result)
    shown: list[Column[Any]] = [_CHANNEL] if len(result.health) > 1 else []
    shown += [
        Column("Count", 6, lambda e: str(e.count)),
        Column("Duty", 6, lambda e: share(e.duty_cycle)),
        Column("Period", 8, lambda e: span(e.period, result.sample_rate_hz) if e.period else "-"),
        Column(title, 10, lambda e: "hops" if len(e.offsets) > 1 else "".join(map(form, values(e)))),
    ]
    shown += _RATES if result.sample_rate_hz else _IN_SAMPLES[-2:]
    return [*shown, Column("SNR", 6, lambda e: "-" if e.snr_db is None else f"{round(e.snr_db)} dB")]


def _channel_unit(
    result: Result,
) -> tuple[str, Callable[[Emitter], tuple[float, ...]], Callable[[float], str]]:
    """The title of the best unit that is known, an emitter's channels, and how to write one in that unit."""
    if all(emitter.frequencies_hz for emitter in result.emitters):
        return "MHz", lambda e: e.frequencies_hz, lambda hz: f"{hz / 1e6:.4f}"
    if result.sample_rate_hz:
        return "Offset kHz", lambda e: e.offsets_hz, lambda hz: f"{hz / 1e3:+.3f}"
    return "Offset", lambda e: e.offsets, lambda cycles: f"{cycles:+.5f}"


def hops(emitter: Emitter, result: Result) -> str:
    """Such as "50 channels from 914.2580 to 915.6300 MHz". It is empty for one channel."""
    title, values, form = _channel_unit(result)
    channels, unit = list(map(form, values(emitter))), title.removeprefix("Offset").strip()
    if len(channels) > _MOST_CHANNELS:
        return f"{len(channels):,} channels from {channels[0]} to {channels[-1]} {unit}".strip()
    return f"channels {', '.join(channels)} {unit}".strip() if len(channels) > 1 else ""


def share(part: float) -> str:
    """0.0123 gives "1.2%"."""
    return f"{100 * part:.{0 if part >= 0.0995 else 1}f}%" if part >= 0.001 else "<0.1%"


def span(samples: float, rate_hz: float | None) -> str:
    """A time in seconds, or else in samples."""
    return seconds(samples / rate_hz) if rate_hz else f"{samples:.0f}"


def label(signal: Signal | Emitter) -> str:
    """Its label, with its family where that says more."""
    family = "" if signal.family in (signal.label.lower(), "unknown") else f" ({signal.family})"
    return (
        f"{printable(signal.label)}{family}{' ...' if isinstance(signal, Signal) and signal.ongoing else ''}"
    )


def parameters(signal: Signal | Emitter) -> list[tuple[str, str]]:
    """The name and the value of each, as a person writes them: `shift_hz` gives ("shift", "25 kHz")."""
    return [_parameter(key, value) for key, value in signal.parameters.items()]


def _parameter(key: str, value: object) -> tuple[str, str]:
    units: dict[str, Callable[[float], str]] = {
        "_hz_per_s": lambda x: "-" * (x < 0) + format_hz(abs(x), "Hz/s", 3),
        "_hz": lambda x: "-" * (x < 0) + format_hz(abs(x), digits=4),
        "_s": seconds,
        "_db": "{:.1f} dB".format,
        "": "{:.3g}".format,
    }
    suffix = next(suffix for suffix in units if key.endswith(suffix))
    name = key.removesuffix(suffix)
    if isinstance(value, bool):
        value = "yes" if value else "no"
    text = units[suffix](value) if isinstance(value, float) else str(value)
    return _NAMES.get(name, name.replace("_", " ")), printable(text)


def suggestion(signal: Signal | Emitter) -> str:
    """Such as "perhaps DMR or P25", since nothing was decoded. It is empty if no system fits."""
    return f"perhaps {' or '.join(map(printable, signal.systems))}" if signal.systems else ""


def measured(signal: Signal | Emitter, result: Result) -> str:
    """What has no column: a hopper's channels, and the parameters."""
    channels = hops(signal, result) if isinstance(signal, Emitter) else ""
    listed = ", ".join(f"{name} {value}" for name, value in parameters(signal))
    return "; ".join(filter(None, (channels, listed)))


def details(signal: Signal | Emitter, result: Result) -> str:
    """What was `measured`, and then the `suggestion`."""
    return "; ".join(filter(None, (measured(signal, result), suggestion(signal))))


def facts(signal: Signal, result: Result) -> list[tuple[str, str]]:
    """The name and the value of everything that is known of a signal, but for its label."""
    cells = [(column.title, column.cell(signal)) for column in columns(result) if column is not _CONFIDENCE]
    cells += [("Level", f"{signal.power_dbfs:.1f} dBFS")] if signal.power_dbfs is not None else []
    cells += [("UTC", printable(signal.time_utc))] if signal.time_utc else []
    cells += [(name[:1].upper() + name[1:], value) for name, value in parameters(signal)]
    return [(name, value) for name, value in cells if value != "-"]


def busiest(result: Result, count: int) -> list[int]:
    """The places of the `count` emitters with the most signals, or else the strongest, in order of start."""
    ranks = [(-emitter.count, -(emitter.snr_db or 0)) for emitter in result.emitters]
    return sorted(sorted(range(len(ranks)), key=ranks.__getitem__)[:count])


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
    """Such as "2 signals in 524 ms". The time is that which was scored."""
    first, last = result.span or (0, result.n_samples)
    rate_hz = result.sample_rate_hz
    length = (
        seconds((last - first) / rate_hz) if rate_hz and last > first else counted(last - first, "sample")
    )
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


def emitter_rows(result: Result) -> Iterator[str]:
    """Titles, then a line for each emitter, with its `details` under it. E1 is the emitter at place 0."""
    shown, places = emitter_columns(result), busiest(result, _MOST_EMITTERS)
    if places:
        yield _line("#", [column.title.rjust(column.width) for column in shown], "Label")
    for place in places:
        emitter = result.emitters[place]
        cells = [column.cell(emitter).rjust(column.width) for column in shown]
        yield _line(f"E{place + 1}", cells, label(emitter))
        yield from _wrapped(details(emitter, result), indent=6, hanging=0)
    if rest := len(result.emitters) - len(places):
        yield f"  Not listed: {counted(rest, 'emitter')} with fewer or weaker signals"


def remarks(kind: str, texts: Iterable[str]) -> list[str]:
    """Notes or warnings, wrapped."""
    return [line for text in texts for line in _wrapped(f"{kind}: {printable(text)}")]


def _line(number: str, cells: list[str], name: str) -> str:
    return f"{number:>3} {' '.join(cells)}  {name}"


def _wrapped(text: str, *, indent: int = 2, hanging: int = 2) -> list[str]:
    first, later = " " * indent, " " * (indent + hanging)
    return textwrap.wrap(text, _WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def csv_rows(result: Result) -> str:
    """A line of CSV for each signal, to follow `HEADER`. The columns are the keys of the JSON."""
    start = [printable(result.file), result.sample_rate_hz]
    return csv_text(([*start, *_cells(signal)] for signal in result.signals), digits=_DIGITS)


def _cells(signal: Signal) -> list[object]:
    runners_up = "; ".join(f"{other.label} {other.probability:.3f}" for other in signal.runners_up)
    texts = {
        "label": printable(signal.label),
        "runners_up": printable(runners_up),
        "systems": printable("; ".join(signal.systems)),
        "parameters": json.dumps(signal.parameters) if signal.parameters else "",
    }
    return [texts.get(key, getattr(signal, key)) for key in _KEYS]
