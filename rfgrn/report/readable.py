"""Names and quantities as a person reads them."""

from collections.abc import Sequence

_MULTIPLES = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_FRACTIONS = ((1.0, ""), (1e-3, "m"), (1e-6, "u"))


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on, or could not show, spelled as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def hertz(value: float, unit: str = "Hz", digits: int = 3) -> str:
    """2400000 gives "2.4 MHz"."""
    return _prefixed(value, unit, _MULTIPLES, digits)


def seconds(value: float) -> str:
    """0.0402 gives "40.2 ms"."""
    return _prefixed(value, "s", _FRACTIONS, 3) if value < 100 else f"{value:,.0f} s"


def counted(count: int, noun: str) -> str:
    """Such as "1 signal" and "1,200 signals"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _prefixed(value: float, unit: str, prefixes: Sequence[tuple[float, str]], digits: int) -> str:
    value = float(f"{value:.{digits}g}")  # first, so that 999.9 Hz becomes 1 kHz
    scale, prefix = next((pair for pair in prefixes if abs(value) >= pair[0]), prefixes[-1])
    return f"{value / scale:.{digits}g} {prefix}{unit}"
