"""Names and quantities as a person reads them."""

from rfgrn.data.captures.quantities import with_prefix

_FRACTIONS = ((1.0, ""), (1e-3, "m"), (1e-6, "u"))


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on, or could not show, spelled as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def seconds(value: float) -> str:
    """0.0402 gives "40.2 ms"."""
    return with_prefix(value, "s", _FRACTIONS, 3) if value < 100 else f"{value:,.0f} s"


def counted(count: int, noun: str) -> str:
    """Such as "1 signal" and "1,200 signals"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
