"""Signals as CSV: a row for each, with the keys of the JSON as columns."""

from dataclasses import fields

from rfgrn.report.csv_text import csv_text
from rfgrn.report.readable import printable
from rfgrn.score.results import Result, Signal

_KEYS = [field.name for field in fields(Signal)]
_DIGITS = 12  # a hertz at a few gigahertz, and a sample after some hours
HEADER = csv_text([["file", "sample_rate_hz", *_KEYS]])


def csv_rows(result: Result) -> str:
    """The lines to follow `HEADER`."""
    start = [printable(result.file), result.sample_rate_hz]
    return csv_text(([*start, *_cells(signal)] for signal in result.signals), digits=_DIGITS)


def _cells(signal: Signal) -> list[object]:
    runners_up = "; ".join(f"{other.label} {other.probability:.3f}" for other in signal.runners_up)
    texts = {"label": printable(signal.label), "runners_up": printable(runners_up)}
    return [texts.get(key, getattr(signal, key)) for key in _KEYS]
