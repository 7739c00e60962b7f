"""The sample rate and centre frequency that recorders, and people, put in file names."""

import re
from typing import NamedTuple

from rfgrn.data.captures.quantities import stated_hz

_NUMBER = r"\d+(?:[.,]\d+)?(?:e\+?\d+)?"
_RECORDERS = (
    r"gqrx_\d{8}_\d{6}_(?P<centre>\d+)(?:_(?P<rate>\d+)_fc)?",
    rf"sigdigger_(?:\d{{8}}_\d{{6}}z_)?(?P<rate>\d+)_(?P<centre>-?{_NUMBER})_[a-z]+\d+_iq",
    r"\d{8}t\d{6}z_(?P<centre>\d+)_",  # kiwirecorder
    r"-(?P<centre>\d+(?:_\d+)?[kmg]?hz)-(?P<rate>\d+(?:_\d+)?[kmg]?sps)",  # URH: _ is the decimal point
    rf"-f(?P<centre>{_NUMBER})-s(?P<rate>{_NUMBER})-t",  # osmocom_fft
    rf"^g\d+_(?P<centre>{_NUMBER}m)_(?P<rate>{_NUMBER}k)\.",  # rtl_433
)
_KEYS = {
    **dict.fromkeys(("fs", "sr", "rate", "srate", "samplerate"), "rate"),
    **dict.fromkeys(("fc", "cf", "f", "freq", "frequency", "centre", "center"), "centre"),
    **dict.fromkeys(("bw", "bandwidth", "dev", "deviation", "baud", "offset", "shift", "symrate"), "other"),
}
_COUNTED = "samples?|samps?|points|pts|bytes|bits|symbols?|syms?|baud|bd|bps|bw|wide|span|dev|offset|shift"
_DATE_OR_TIME = re.compile(r"\d{2,4}([-_])\d\d\1\d{2,4}(?=[-_ ])")
_FIELD = re.compile(
    rf"(?<![a-z0-9])(?:(?P<key>{'|'.join(_KEYS)})[-_= ]?)?"
    r"(?:(?P<whole>0|[1-9]\d{0,3})[-_](?=\d{1,4} ?[kmg](?!\d)))?"  # the 433 of 433_92MHz
    rf"(?P<value>(?:\d+m\d+|(?P<number>{_NUMBER}) ?(?P<prefix>[kmg])?)(?P<unit>hz|sps)?)"
    rf"(?P<counted>[-_ ](?:{_COUNTED})(?![-_= ]?\d))?(?![a-z0-9])",
    re.IGNORECASE,
)
_MIN_HZ = 1000  # "cf32" is a format
_MIN_CENTRE_HZ = 24e6  # below the tuners' range, "2.4M" may as well be a rate or a bandwidth
_MAX_METRES = 300  # of a band or a distance; rtl_433's centres start at 315M
_MAX_CHANNEL_HZ = 200e3


class NamedTuning(NamedTuple):
    """The rate and the centre in Hz, or else why the name is ambiguous."""

    rate_hz: float | None = None
    centre_hz: float | None = None
    doubt: str = ""


def tuning_in_name(name: str) -> NamedTuning:
    """What a name plainly says. If any of it can be read in two ways, none of it is trusted."""
    for pattern in _RECORDERS:
        if match := re.search(pattern, name.lower()):
            texts = {key: (value or "").replace("_", ".") for key, value in match.groupdict().items()}
            return NamedTuning(stated_hz(texts.get("rate")), stated_hz(texts["centre"]))
    fields = [
        field
        for field in _FIELD.finditer(_DATE_OR_TIME.sub("", name))
        if _hz(field) >= _MIN_HZ and _kind(field) != "other"
    ]
    for field in fields:
        if reading := _other_reading(field, fields):
            return NamedTuning(doubt=f"{field[0]!r} may be {reading}")
    return _assigned(fields)


def _assigned(fields: list[re.Match[str]]) -> NamedTuning:
    """Without units rtl_433's rule holds: k is a rate and M a centre. A low M beside a centre is the rate."""
    rates, centres, kilo, high, low = (
        {_hz(field) for field in fields if _kind(field) == kind}
        for kind in ("rate", "centre", "kilo", "high", "low")
    )
    centres = centres or high
    if low and not centres and not rates:
        text = next(field[0] for field in fields if _kind(field) == "low")
        return NamedTuning(doubt=f"{text!r} may be a rate, a centre or a bandwidth")
    rates = rates or kilo | low
    for what, values in (("rate", rates), ("centre", centres)):
        if len(values) > 1:
            return NamedTuning(doubt=f"more than one number may be the {what}")
    return NamedTuning(min(rates, default=None), min(centres - rates, default=None))


def _other_reading(field: re.Match[str], fields: list[re.Match[str]]) -> str:
    """What else a field may be, if anything."""
    number, prefix, kind = field["number"] or "", field["prefix"] or "", _kind(field)
    is_usual_rate = prefix in "kK" and kind != "centre" and re.fullmatch(r"[1-9]\d\d+", number)  # 7_250k
    if field["whole"] and not is_usual_rate:
        return "one number or two"
    if field["key"]:
        return ""
    if field["counted"] and kind != "rate":
        return "neither the rate nor the centre"
    if field["unit"]:
        is_low = prefix in ("m", "M") and kind == "centre" and _hz(field) < _MIN_CENTRE_HZ
        has_rate = any(_kind(other) == "rate" for other in fields)
        return "a rate, a centre or a bandwidth" if is_low and not has_rate else ""
    if prefix == "m" and (_hz(field) < _MAX_METRES * 1e6 or any(other["prefix"] == "M" for other in fields)):
        return "metres"
    if prefix in ("g", "G") and number.isdigit():
        return "a kind of network, or a size"
    later = {_kind(other) for other in fields if other.start() > field.start()}
    if kind == "kilo" and _hz(field) < _MAX_CHANNEL_HZ and later & {"centre", "high"}:
        return "" if any(_kind(other) == "rate" for other in fields) else "a channel's width"
    return ""


def _kind(field: re.Match[str]) -> str:
    if field["key"]:
        return _KEYS[field["key"].lower()]
    if field["unit"]:
        return "centre" if field["unit"].lower() == "hz" else "rate"
    if field["prefix"] in ("k", "K"):
        return "kilo"
    if re.search("[mg]", field["value"].lower()):
        return "high" if _hz(field) >= _MIN_CENTRE_HZ else "low"
    return "other"


def _hz(field: re.Match[str]) -> float:
    return stated_hz(field["value"]) or 0.0
