"""A recording's rate and centre: what the user gives, then what the file says, then what its name says."""

import re
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

from rfgrn.data.captures.file_names import tuning_in_name
from rfgrn.data.captures.quantities import MAX_HZ, format_hz, stated_hz
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.errors import InputError

MIN_RATE_HZ = 100  # less is a rate that lacks its prefix

# Names of settings, in lower case and without separators.
RATE_KEYS = r"(fs|sr|(baseband)?(sample|sampling|samp)(rate|freq|frequency))(hz)?"
CENTRE_KEYS = r"(fc|cent(er|re)freq(uency)?|rfcarrierfrequency)(hz)?|inputcenter"
PERIOD_KEYS = r"xdelta"  # as signal analysers write it, in seconds


def plain_key(name: str) -> str:
    """A setting's name as the patterns above take it, without the structs or groups that it lies in."""
    return re.sub(r"[\W_]", "", name.rpartition(".")[2].lower())


def is_tuning_key(name: str) -> bool:
    return bool(re.fullmatch(f"{RATE_KEYS}|{CENTRE_KEYS}|{PERIOD_KEYS}", plain_key(name)))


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
        rate_hz, notes = agreed(PERIOD_KEYS, "rate", power=-1)
    centre_hz, centre_notes = agreed(CENTRE_KEYS, "centre")
    return rate_hz, centre_hz, notes + centre_notes


def check_tuning(rate_hz: object, centre_hz: object) -> None:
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
