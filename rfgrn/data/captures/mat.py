"""MATLAB files: which variable holds the samples, and which the rate."""

import math
import re
from pathlib import Path

from rfgrn.data.captures import mat5
from rfgrn.data.captures.arrays import as_segments, count_channels, holds_iq
from rfgrn.data.captures.mat_variable import Variable
from rfgrn.data.captures.quantities import stated_hz
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import PlanarRows, StoredSamples
from rfgrn.errors import InputError

SUFFIXES = (".mat",)

_RATE = r"fs(hz)?|sr|(sample|sampling|samp)(rate|freq|frequency)(hz)?|basebandsamplerate"
_PERIOD = r"xdelta"  # as signal analysers write it, in seconds
_CENTRE = r"fc(hz)?|cent(er|re)freq(uency)?(hz)?|inputcenter"
_MIN_HZ = 100  # a smaller number is in other units, or normalised
_MIN_SAMPLES = 16  # shorter vectors are settings, such as a channel's taps


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"MATLAB") and head[126:128] in (b"IM", b"MI")


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    with path.open("rb") as file:
        version = file.read(128)[124:]
    if version == b"\x00\x02IM":
        from rfgrn.data.captures import mat73  # h5py is slow to import

        variables = mat73.variables(path)
    else:
        variables = mat5.variables(path)
    rate_hz, notes = _setting(variables, _RATE, "rate")
    if rate_hz is None:
        rate_hz, notes = _setting(variables, _PERIOD, "rate", power=-1)
    centre_hz, centre_notes = _setting(variables, _CENTRE, "centre")
    found = _signals(variables)
    return [
        Recording(
            f"{path}:{name}",
            as_segments(samples, centre_hz),
            rate_hz,
            f"MAT, variable {name!r}",
            path,
            notes=notes + centre_notes,
        )
        for name, samples in found.items()
    ]


def _signals(variables: list[Variable]) -> dict[str, list[StoredSamples]]:
    """The complex vectors, or matrices of channels; or else vectors named I and Q, or real pairs."""
    arrays = [variable for variable in variables if math.prod(variable.shape) >= _MIN_SAMPLES]
    runs = [variable for variable in arrays if holds_iq(variable.shape, variable.is_complex)]
    matrices = [variable for variable in arrays if count_channels(variable.shape, variable.is_complex) > 1]
    if complex_runs := [variable for variable in runs if variable.is_complex] or matrices:
        return {variable.name: variable.samples() for variable in complex_runs}
    reals = {variable.name.lower(): variable for variable in arrays if not variable.is_complex}
    i, q = reals.get("i"), reals.get("q")
    if i and q and holds_iq(i.shape, True) and (i.shape, i.dtype) == (q.shape, q.dtype):
        rows = PlanarRows(i.columns[0], q.columns[0])
        return {f"{i.name}, {q.name}": [StoredSamples(rows, SampleFormat.of(i.dtype))]}
    if not arrays:
        raise InputError("has no array of samples outside cells; save the samples as a complex vector")
    largest = max(arrays, key=lambda variable: math.prod(variable.shape))  # to say why it is not IQ
    return {variable.name: variable.samples() for variable in runs or [largest]}


def _setting(
    variables: list[Variable], names: str, what: str, power: int = 1
) -> tuple[float | None, tuple[str, ...]]:
    """The value on which all scalars with one of these names agree, and a note of where it is from."""
    found = {}
    for variable in variables:
        plain = variable.name.rpartition(".")[2].lower().replace("_", "")
        if math.prod(variable.shape) == 1 and re.fullmatch(names, plain):
            value = float(variable.columns[0][0:1].item())
            if value > 0 and (hertz := stated_hz(f"{value**power:.15g}")) and hertz >= _MIN_HZ:
                found[hertz] = variable.name
    if len(found) != 1:
        return None, ()
    hertz, name = found.popitem()
    return hertz, (f"the {what} is from its variable {name!r}",)
