"""Rates and frequencies as people write them."""

import re
from collections.abc import Sequence
from decimal import Decimal

from rfgrn.errors import InputError

MAX_HZ = 1e12  # SigMF's limit

_MULTIPLES = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_POWERS = {"": 0, "k": 3, "m": 6, "g": 9}
_QUANTITY = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?)([kmg]?)(?:hz|sps|s/s|sa/s|s)?")


def parse_hz(text: str, *, signed: bool = False) -> float:
    """A positive rate or frequency in Hz, from "2.4M", "2M4", "250 kS/s", "433,92MHz", "2e6" or the like.

    Letter case is ignored, so "m" is mega. A `signed` value, such as a centre frequency, may be 0 or less.
    """
    plain = re.sub(r"[\s_']", "", text).lower()
    sign, plain = (-1, plain[1:]) if signed and plain.startswith("-") else (1, plain)
    if re.match(r"[1-9]\d{0,2},\d{3}[kmg]", plain):
        raise InputError(
            f"{text!r:.60} has a comma that may mark thousands or decimals; use a point or no mark"
        )
    grouped = re.match(r"[1-9]\d{0,2}(,\d{3})+(?![\d,])", plain)
    plain = plain.replace(",", "" if grouped else ".")
    found = _QUANTITY.fullmatch(re.sub(r"^(\d+)([kmg])(\d+)", r"\1.\3\2", plain))
    value = float(Decimal(found[1]).scaleb(_POWERS[found[2]])) if found else 0.0
    if not found or value > MAX_HZ or not (value or signed):
        raise InputError(f"{text!r:.60} is not a rate or frequency; write it like 2.4M, 250k or 48000")
    return sign * value


def stated_hz(value: object) -> float | None:
    """The rate or frequency in a field of a file, or None if the field holds no usable one."""
    try:
        return parse_hz(str(value))
    except InputError:
        return None


def format_hz(value: float, unit: str = "Hz", digits: int = 10) -> str:
    """433920000 as "433.92 MHz"."""
    return with_prefix(value, unit, _MULTIPLES, digits)


def with_prefix(value: float, unit: str, prefixes: Sequence[tuple[float, str]], digits: int) -> str:
    """`value` under the first of `prefixes` whose scale it reaches, or else the last."""
    value = float(f"{value:.{digits}g}")  # first, so that 999.9 Hz becomes 1 kHz
    scale, prefix = next((pair for pair in prefixes if abs(value) >= pair[0]), prefixes[-1])
    return f"{value / scale:.{digits}g} {prefix}{unit}"
