"""A recording's rate, centre and time: what the user gives, then what the file or else its name says."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from numbers import Real
from typing import NamedTuple

from rfgrn.data.captures.quantities import MAX_HZ, format_hz, stated_hz
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.errors import InputError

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
_UTC_IN_NAME = re.compile(
    r"(?<!\d)(\d{4})-?(\d\d)-?(\d\d)[-_ t]?(\d\d)[-_:]?(\d\d)[-_:]?(\d\d)[-_ ]?(?:z|utc)(?![a-z])"
    r"|gqrx_(\d{4})(\d\d)(\d\d)_(\d\d)(\d\d)(\d\d)_"
)
_YEARS = range(1980, 2200)  # a clock that was never set counts from 1970 or from 1950
_MIN_HZ = 1000  # "cf32" is a format
_MIN_CENTRE_HZ = 24e6  # below the tuners' range, "2.4M" may as well be a rate or a bandwidth
_MAX_METRES = 300  # of a band or a distance; rtl_433's centres start at 315M
_MAX_CHANNEL_HZ = 200e3

MIN_RATE_HZ = 100  # less is a rate that lacks its prefix

# Names of settings, in lower case and without separators.
RATE_KEYS = r"(fs|sr|(baseband)?(sample|sampling|samp)(rate|freq|frequency))(hz)?"
CENTRE_KEYS = r"(fc|cent(er|re)freq(uency)?|rfcarrierfrequency)(hz)?|inputcenter"
_PERIOD_KEYS = r"xdelta"  # as signal analysers write it, in seconds


def plain_key(name: str) -> str:
    """A setting's name as the patterns above take it, without the structs or groups that it lies in."""
    return re.sub(r"[\W_]", "", name.rpartition(".")[2].lower())


def is_tuning_key(name: str) -> bool:
    """Whether a setting of this name gives a rate, a centre or a sampling period."""
    return bool(re.fullmatch(f"{RATE_KEYS}|{CENTRE_KEYS}|{_PERIOD_KEYS}", plain_key(name)))


def stated_tuning(
    settings: Iterable[tuple[str, object]], noun: str
) -> tuple[float | None, float | None, tuple[str, ...]]:
    """The rate and the centre on which all settings with the usual names agree, and notes on their source."""
    values = [(name, plain_key(name), stated_hz(value)) for name, value in settings]

    def agreed(keys: str, what: str, power: int = 1) -> tuple[float | None, tuple[str, ...]]:
        found = {
            hertz: name
            for name, key, value in values
            if value and re.fullmatch(keys, key) and (hertz := stated_hz(f"{value**power:.15g}"))
            if hertz >= MIN_RATE_HZ  # a smaller number is in other units, or normalised
        }
        if len(found) != 1:
            return None, ()
        hertz, name = found.popitem()
        return hertz, (f"the {what} is from its {noun} {name!r:.80}",)

    rate_hz, notes = agreed(RATE_KEYS, "rate")
    if rate_hz is None:
        rate_hz, notes = agreed(_PERIOD_KEYS, "rate", power=-1)
    centre_hz, centre_notes = agreed(CENTRE_KEYS, "centre")
    return rate_hz, centre_hz, notes + centre_notes


def stated_time(value: object, zone: tzinfo | None = UTC) -> datetime | None:
    """A plausible time in UTC from ISO 8601, or None. One without a zone is taken to be in `zone`, if any."""
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(str(value))
        if time.year in _YEARS and (zone := time.tzinfo or zone):
            return time.replace(tzinfo=zone).astimezone(UTC)
    return None


def unix_time(seconds: float) -> datetime | None:
    """`stated_time` for seconds since 1970."""
    return stated_time(later(datetime.fromtimestamp(0, UTC), seconds))


def later(time: datetime | None, seconds: float) -> datetime | None:
    """So many seconds after a time. None if that is unknown, or off the calendar."""
    with suppress(ValueError, OverflowError):
        return time and time + timedelta(seconds=seconds)
    return None


def time_in_name(name: str) -> datetime | None:
    """The time in a name that marks it as UTC, or in gqrx's. Other recorders may write local time."""
    found = _UTC_IN_NAME.search(name.lower())
    return stated_time("{}{}{}T{}{}{}".format(*filter(None, found.groups()))) if found else None


def with_named_time(recording: Recording) -> Recording:
    """Give its first samples the time in the file's name, unless the file has one."""
    time = time_in_name(recording.path.name) if recording.path else None
    if time is None or any(segment.time for segment in recording.segments):
        return recording
    segments = tuple(part if part.first_sample else replace(part, time=time) for part in recording.segments)
    return replace(recording, segments=segments)


def check_tuning(rate_hz: object, centre_hz: object) -> None:
    """Refuse a given rate or centre that no radio has."""
    if rate_hz is not None and not (isinstance(rate_hz, Real) and 0 < float(rate_hz) <= MAX_HZ):
        raise InputError(f"rate_hz is {rate_hz!r}; give a positive number of samples a second, such as 2.4e6")
    if isinstance(rate_hz, Real) and (low := float(rate_hz)) < MIN_RATE_HZ:
        raise InputError(
            f"a rate of {low:g} samples a second is too low for radio; write {low:g}M ({low:g}e6) or "
            f"{low:g}k, or give no rate for results in samples"
        )
    if centre_hz is not None and not (isinstance(centre_hz, Real) and abs(float(centre_hz)) <= MAX_HZ):
        raise InputError(f"centre_hz is {centre_hz!r}; give a frequency in Hz, such as 433.92e6")


def with_given_tuning(recording: Recording, rate_hz: float | None, centre_hz: float | None) -> Recording:
    """Replace the rate and the centre by those that are given, with a note where the file differs."""
    notes, own_rate_hz = recording.notes, recording.sample_rate_hz
    if rate_hz and own_rate_hz and rate_hz != own_rate_hz:
        given, own = format_hz(rate_hz, "S/s"), format_hz(own_rate_hz, "S/s")
        notes += (f"the rate is {given}, as given, though the file says {own}",)
    segments = recording.segments
    if centre_hz is not None:
        if others := {segment.centre_hz for segment in segments} - {None, centre_hz}:
            own = format_hz(min(other or 0.0 for other in others))
            notes += (f"the centre is {format_hz(centre_hz)}, as given, though the file says {own}",)
        segments = _centred(segments, float(centre_hz))
    return replace(
        recording, sample_rate_hz=float(rate_hz) if rate_hz else own_rate_hz, segments=segments, notes=notes
    )


def with_named_tuning(recording: Recording) -> Recording:
    """Fill in what is still unknown from the file's name, with a note."""
    rate_hz, centre_hz, doubt = tuning_in_name(recording.path.name if recording.path else "")
    untuned = all(segment.centre_hz is None for segment in recording.segments)
    if doubt and (untuned or recording.sample_rate_hz is None):
        note = f"nothing is taken from the file's name, where {doubt}; write it like x_fc433.92M_fs2.4M"
        return replace(recording, notes=(*recording.notes, note))
    taken = []
    if rate_hz and recording.sample_rate_hz is None:
        recording = replace(recording, sample_rate_hz=rate_hz)
        taken.append(f"rate {format_hz(rate_hz, 'S/s')}")
    if centre_hz and untuned and centre_hz != recording.sample_rate_hz:  # "48kHz" may name the rate
        recording = replace(recording, segments=_centred(recording.segments, centre_hz))
        taken.append(f"centre {format_hz(centre_hz)}")
    return (
        replace(recording, notes=(*recording.notes, f"{' and '.join(taken)} from the file's name"))
        if taken
        else recording
    )


def _centred(segments: tuple[Segment, ...], centre_hz: float) -> tuple[Segment, ...]:
    return tuple(replace(segment, centre_hz=centre_hz) for segment in segments)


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
    following = {_kind(other) for other in fields if other.start() > field.start()}
    if kind == "kilo" and _hz(field) < _MAX_CHANNEL_HZ and following & {"centre", "high"}:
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
