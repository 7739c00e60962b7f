"""Names and quantities as a person reads them."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

from rfgrn.data.captures.quantities import with_prefix

_FRACTIONS = ((1.0, ""), (1e-3, "m"), (1e-6, "u"))

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on, or could not show, spelled as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def seconds(value: float) -> str:
    """0.0402 gives "40.2 ms"."""
    return with_prefix(value, "s", _FRACTIONS, 3) if value < 100 else f"{value:,.0f} s"


def counted(count: int, noun: str) -> str:
    """Such as "1 signal" and "1,200 signals"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def csv_text(rows: Iterable[Sequence[object]], *, digits: int = 6) -> str:
    """Rows as CSV that is safe to open in a spreadsheet.

    Floats get `digits` significant digits; None, NaN and infinity leave their cell empty.
    """
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value, digits) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: object, digits: int) -> object:
    if isinstance(value, float):
        return f"{value:.{digits}g}" if math.isfinite(value) else ""
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    return value
