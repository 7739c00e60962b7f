"""The small files of settings that some recorders write beside raw samples."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PureWindowsPath

from rfgrn.data.captures.metadata import CENTRE_KEYS, MIN_RATE_HZ, RATE_KEYS, plain_key, stated_time
from rfgrn.data.captures.quantities import stated_hz
from rfgrn.data.captures.sample_format import SampleFormat, find_format
from rfgrn.data.reading.text import parse_json, xml_fields
from rfgrn.errors import InputError

SUFFIXES = (".json", ".xml", ".txt")
MAX_SIDECAR_BYTES = 2**20

_FORMAT_KEYS = r"(sample|data|iq)?format|datatype"
_CENTRE_KEYS = rf"{CENTRE_KEYS}|frequency(hz)?"
_SIGNAL_HOUND_TYPES = {"complex short": "cs16", "complex float": "cf32"}
_TUNER_KEYS = r"capturecenterfrequencyhz"  # dsd-neo may tune away from the channel that it names


def with_ending(base: Path, suffix: str) -> Path | None:
    """The file whose name is `base` and then `suffix`, in lower or upper case, if there is one."""
    paths = (Path(f"{base}{ending}") for ending in (suffix, suffix.upper()))
    return next(filter(os.path.isfile, paths), None)  # unlike Path.is_file, False for too long a name


@dataclass(frozen=True)
class Sidecar:
    """What a side file says. One that `is_malformed` says nothing."""

    name: str
    sample_format: SampleFormat | None = None
    rate_hz: float | None = None
    centre_hz: float | None = None
    time: datetime | None = None
    is_malformed: bool = False


def read_sidecar(data_path: Path) -> Sidecar | None:
    """The settings in `x.iq.json`, `x.json`, Signal Hound's `x.xml` or a PortaPack's `x.TXT`, for `x.iq`."""
    stem = data_path.with_suffix("")
    paths = [with_ending(data_path, ".json"), with_ending(stem, ".json"), with_ending(stem, ".xml")]
    if data_path.suffix.lower() in (".c8", ".c16"):
        paths.append(with_ending(stem, ".txt"))
    malformed = None
    for path in paths:
        if path and path != data_path:
            if (fields := _fields(path)) is None:
                malformed = Sidecar(path.name, is_malformed=True)
            elif (
                fields and PureWindowsPath(str(fields.get("datafile", data_path.name))).name == data_path.name
            ):
                return _sidecar(path.name, fields)
    return malformed


def _fields(path: Path) -> dict[str, object] | None:
    """The settings by name, in lower case and without separators, or None if they cannot be parsed."""
    with path.open("rb") as file:
        text = file.read(MAX_SIDECAR_BYTES + 1)
    if path.suffix.lower() == ".txt":
        pairs = (line.partition("=") for line in text.decode("utf-8-sig", errors="replace").splitlines())
        fields = {
            key.strip(): re.split("[#;]", value)[0].strip().strip("\"'") for key, _, value in pairs if value
        }
    # Decoders, and `rfgrn score --json`, leave their results under such names too.
    elif b'"signals"' in text or not re.search(rb'(?i)samp\w{0,9}[-_ ]?(rate|format)|"fs"', text):
        return {}
    elif len(text) > MAX_SIDECAR_BYTES:
        raise InputError(
            f"{path.name} beside it: is over the limit of {MAX_SIDECAR_BYTES >> 20} MiB; shorten or move it"
        )
    else:
        try:
            fields = xml_fields(text) if path.suffix.lower() == ".xml" else parse_json(text)
        except ValueError, SyntaxError, LookupError:  # the last is for an unknown encoding
            return None
    items = fields.items() if isinstance(fields, dict) else ()
    return {plain_key(key): value for key, value in items if "." not in key}


def _sidecar(name: str, fields: dict[str, object]) -> Sidecar:
    def agreed[T](keys: str, parse: Callable[[str], T | None]) -> T | None:
        values = {parse(str(value)) for key, value in fields.items() if re.fullmatch(keys, key)} - {None}
        return values.pop() if len(values) == 1 else None

    centre_hz = agreed(_TUNER_KEYS, stated_hz) or agreed(_CENTRE_KEYS, stated_hz)
    rate_hz = agreed(RATE_KEYS, stated_hz)
    if rate_hz and rate_hz < MIN_RATE_HZ:  # in other units, or normalised
        rate_hz = None
    return Sidecar(
        name,
        agreed(_FORMAT_KEYS, lambda text: find_format(_SIGNAL_HOUND_TYPES.get(text.lower(), text))),
        rate_hz,
        centre_hz,
        stated_time(fields.get("capturestartedutc")),
    )
