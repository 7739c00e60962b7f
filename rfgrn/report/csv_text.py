"""Rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_text(rows: Iterable[Sequence[object]], *, digits: int = 6) -> str:
    """Floats get `digits` significant digits; None, NaN and infinity leave their cell empty."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value, digits) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: object, digits: int) -> object:
    if isinstance(value, float):
        return f"{value:.{digits}g}" if math.isfinite(value) else ""
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    return value
