"""The small files of settings that some recorders write beside raw samples."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from rfgrn.data.captures.beside import with_ending
from rfgrn.data.captures.quantities import stated_hz
from rfgrn.data.captures.sample_format import SampleFormat, find_format
from rfgrn.data.captures.tuning import MIN_RATE_HZ
from rfgrn.data.reading.checks import naming
from rfgrn.data.reading.json_text import parse_json

MAX_SIDECAR_BYTES = 2**20

_FORMAT_KEYS = r"(sample|data|iq)?format|datatype"
_RATE_KEYS = r"(sample|sampling|samp)rate(hz)?|fs"
_CENTRE_KEYS = r"cent(er|re)freq(uency)?(hz)?|frequency(hz)?|fc"
_TUNER_KEYS = r"capturecenterfrequencyhz"  # dsd-neo may tune away from the channel that it names


@dataclass(frozen=True)
class Sidecar:
    name: str
    sample_format: SampleFormat | None = None
    rate_hz: float | None = None
    centre_hz: float | None = None


def read_sidecar(data_path: Path) -> Sidecar | None:
    """The settings in `x.iq.json`, `x.json` or a PortaPack's `x.TXT`, for the file `x.iq`."""
    stem = data_path.with_suffix("")
    paths = [with_ending(data_path, ".json"), with_ending(stem, ".json")]
    if data_path.suffix.lower() in (".c8", ".c16"):
        paths.append(with_ending(stem, ".txt"))
    for path in paths:
        if path and path != data_path and path.stat().st_size <= MAX_SIDECAR_BYTES:
            fields = _fields(path)
            if fields and PureWindowsPath(str(fields.get("datafile", data_path.name))).name == data_path.name:
                return _sidecar(path.name, fields)
    return None


def _fields(path: Path) -> dict[str, object]:
    """By name, in lower case and without separators."""
    if path.suffix.lower() == ".txt":
        pairs = (line.partition("=") for line in path.read_text("utf-8-sig", errors="replace").splitlines())
        fields = {
            key.strip(): re.split("[#;]", value)[0].strip().strip("\"'") for key, _, value in pairs if value
        }
    else:
        text = path.read_bytes()
        # Decoders, and `rfgrn score --json`, leave their results under such names too.
        if b'"signals"' in text or not re.search(rb'(?i)samp\w{0,9}[-_ ]?(rate|format)|"fs"', text):
            return {}
        with naming(f"{path.name} beside it"):
            fields = parse_json(text)
    items = fields.items() if isinstance(fields, dict) else ()
    return {re.sub(r"[-_ ]", "", key).lower(): value for key, value in items}


def _sidecar(name: str, fields: dict[str, object]) -> Sidecar:
    def agreed[T](keys: str, parse: Callable[[str], T | None]) -> T | None:
        values = {parse(str(value)) for key, value in fields.items() if re.fullmatch(keys, key)} - {None}
        return values.pop() if len(values) == 1 else None

    centre_hz = agreed(_TUNER_KEYS, stated_hz) or agreed(_CENTRE_KEYS, stated_hz)
    rate_hz = agreed(_RATE_KEYS, stated_hz)
    if rate_hz and rate_hz < MIN_RATE_HZ:  # in other units, or normalised
        rate_hz = None
    return Sidecar(name, agreed(_FORMAT_KEYS, find_format), rate_hz, centre_hz)
