"""The sample rate and centre frequency that recorders put in file names."""

import re

from rfgrn.data.captures.quantities import stated_hz

_NUMBER = r"\d+(?:[.,]\d+)?(?:e\+?\d+)?"
_END = r"(?![a-z0-9])"
_RECORDERS = (
    r"gqrx_\d{8}_\d{6}_(?P<centre>\d+)(?:_(?P<rate>\d+)_fc)?",
    r"\d{8}t\d{6}z_(?P<centre>\d+)_",  # kiwirecorder
    r"-(?P<centre>\d+(?:_\d+)?[kmg]?hz)-(?P<rate>\d+(?:_\d+)?[kmg]?sps)",  # URH: _ is the decimal point
    rf"-f(?P<centre>{_NUMBER})-s(?P<rate>{_NUMBER})-t",  # osmocom_fft
)
_KEYS = {
    **dict.fromkeys(("fs", "sr", "rate", "srate", "samplerate"), "rate"),
    **dict.fromkeys(("fc", "cf", "freq", "frequency", "centre", "center"), "centre"),
    **dict.fromkeys(("bw", "bandwidth", "dev", "deviation", "baud", "offset", "shift", "symrate"), "other"),
}
_FIELD = re.compile(
    rf"(?<![a-z0-9])(?:(?P<key>{'|'.join(_KEYS)})[-_= ]?)?"
    rf"(?P<value>(?:\d+m\d+|{_NUMBER} ?(?P<prefix>[kmg])?)(?P<unit>hz|sps)?){_END}"
)
_MIN_KEYED_HZ = 1000  # "cf32" is a format
_MIN_BARE_CENTRE_HZ = 24e6  # below the tuners' range, a lone "2.4M" may as well be a rate


def tuning_in_name(name: str) -> tuple[float | None, float | None]:
    """The rate and the centre in Hz, each None unless the name gives just one."""
    name = name.lower()
    for pattern in _RECORDERS:
        if match := re.search(pattern, name):
            fields = {key: (value or "").replace("_", ".") for key, value in match.groupdict().items()}
            return stated_hz(fields.get("rate")), stated_hz(fields["centre"])
    found: dict[str, set[float]] = {kind: set() for kind in ("rate", "centre", "other", "kilo", "mega")}
    for field in _FIELD.finditer(name):
        value = stated_hz(field["value"])
        if value and value >= _MIN_KEYED_HZ:
            found[_kind(field)].add(value)
    # Without units, rtl_433's rule holds: k is a rate and M a centre. Of two in M, the lower is the rate.
    rates, centres, mega = found["rate"] or found["kilo"], found["centre"], sorted(found["mega"])
    if not centres and mega and (mega[-1] >= _MIN_BARE_CENTRE_HZ or rates):
        centres = {mega.pop()}
    if not rates and centres:
        rates = {value for value in mega if value < _MIN_BARE_CENTRE_HZ}
    return _only(rates), _only(centres - rates)


def _kind(field: re.Match[str]) -> str:
    if field["key"]:
        return _KEYS[field["key"]]
    if field["unit"]:
        return "centre" if field["unit"] == "hz" else "rate"
    if field["prefix"] == "k":
        return "kilo"
    return "mega" if re.search("[mg]", field["value"]) else "other"


def _only(values: set[float]) -> float | None:
    return next(iter(values)) if len(values) == 1 else None
