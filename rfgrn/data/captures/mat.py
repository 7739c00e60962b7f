"""MATLAB files: which variable holds the samples, and which the rate."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rfgrn.data.captures import mat5
from rfgrn.data.captures.arrays import as_segments, count_channels, holds_iq
from rfgrn.data.captures.mat_variable import I_NAMES, Q_NAMES, Variable
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import PlanarRows, StoredSamples
from rfgrn.data.captures.tuning import is_tuning_key, plain_key, stated_tuning
from rfgrn.errors import InputError

SUFFIXES = (".mat",)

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
    return recordings(path, variables, "MAT")


def recordings(
    path: Path, variables: list[Variable], title: str, attributes: Sequence[tuple[str, object]] = ()
) -> list[Recording]:
    """One for each variable that holds samples. Scalars, and HDF5's `attributes`, may give the tuning."""
    scalars = [
        (variable.name, variable.columns[0][0:1].item())
        for variable in variables
        if math.prod(variable.shape) == 1 and is_tuning_key(variable.name)
    ]
    arrays = [variable for variable in variables if math.prod(variable.shape) >= _MIN_SAMPLES]
    found, settings = _signals(arrays), [*scalars, *attributes]
    real = {one.name for one in arrays if not one.is_complex}
    passed = [one.name for one in arrays if one.name not in found and _holds_samples(one)]
    left_out = (f"its other arrays are not read: {', '.join(passed):.200}",) * bool(passed)
    shared = stated_tuning(settings, "variable")
    by_owner = defaultdict(list)
    for name, value in settings:
        by_owner[name.rpartition(".")[0]].append((name, value))
    opened = []
    for name, samples in found.items():
        # Its own attributes, and the settings in its struct or group, come before those of the whole file.
        own = stated_tuning(by_owner[name] or by_owner[name.rpartition(".")[0]], "variable")
        rate_hz, centre_hz = own[0] or shared[0], own[1] or shared[1]
        notes = (shared if (rate_hz, centre_hz) == shared[:2] else own)[2] + left_out
        segments, description = as_segments(samples, centre_hz), f"{title}, variable {name!r}"
        opened.append(
            Recording(f"{path}:{name}", segments, rate_hz, description, path, 0, notes, name not in real)
        )
    return opened


def _holds_samples(variable: Variable) -> bool:
    return (
        holds_iq(variable.shape, variable.is_complex)
        or count_channels(variable.shape, variable.is_complex) > 1
    )


def _largest_named(variables: list[Variable], names: Sequence[str]) -> Variable | None:
    found = [variable for variable in variables if plain_key(variable.name) in names]
    return max(found, key=lambda variable: math.prod(variable.shape), default=None)


def _signals(arrays: list[Variable]) -> dict[str, list[StoredSamples]]:
    """The complex vectors, and larger matrices of channels; or else vectors named I and Q, or real pairs."""
    runs = [variable for variable in arrays if holds_iq(variable.shape, variable.is_complex)]
    vectors = [variable for variable in runs if variable.is_complex]
    longest = max((math.prod(vector.shape) for vector in vectors), default=0)
    matrices = [
        variable
        for variable in arrays
        if count_channels(variable.shape, variable.is_complex) > 1 and math.prod(variable.shape) > longest
    ]
    if vectors or matrices:
        return {variable.name: variable.samples() for variable in vectors + matrices}
    reals = [variable for variable in arrays if not variable.is_complex]
    i, q = (_largest_named(reals, names) for names in (I_NAMES, Q_NAMES))
    if i and q and holds_iq(i.shape, True) and (i.shape, i.dtype) == (q.shape, q.dtype):
        rows = PlanarRows(i.columns[0], q.columns[0])
        return {f"{i.name}, {q.name}": [StoredSamples(rows, SampleFormat.of(i.dtype))]}
    if not arrays:
        raise InputError("has no array of samples outside cells; save the samples as a complex vector")
    largest = max(arrays, key=lambda variable: math.prod(variable.shape))  # to say why it is not IQ
    return {variable.name: variable.samples() for variable in runs or [largest]}
