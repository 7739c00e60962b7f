"""A .sigmf-meta file and the data file that it describes, reached from either."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rfgrn.data.captures import raw, wav
from rfgrn.data.captures.beside import with_ending
from rfgrn.data.captures.own_settings import has_own_settings, is_stale
from rfgrn.data.captures.quantities import format_hz, stated_hz
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.sigmf_labels import with_labels
from rfgrn.data.captures.sigmf_layout import sigmf_recordings
from rfgrn.data.captures.sigmf_meta import Metadata, field, number, read_json
from rfgrn.data.captures.stored import whole_file
from rfgrn.errors import InputError

META, DATA = ".sigmf-meta", ".sigmf-data"
SUFFIXES = (META,)


def recognises(path: Path, head: bytes) -> bool:
    return metadata_path(path) is not None


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    meta_path = metadata_path(path) or path
    metadata = read_metadata(meta_path)
    data_file = data_path(meta_path, metadata) if path == meta_path else path
    data = whole_file(data_file)
    is_wav = wav.recognises(data_file, data.read(0, min(12, len(data))).tobytes())
    is_own, stale = has_own_settings(metadata), is_stale(metadata, data_file)
    if is_own and stale:
        (bare,) = (wav if is_wav else raw).read(data_file, given)
        recordings = [with_labels(replace(bare, name=str(path), path=path), metadata)]
    elif is_wav:
        recordings = [_described_wav(path, wav.read(data_file, given)[0], metadata)]
    else:
        recordings = sigmf_recordings(str(path), path, metadata, data, given)
    notes: tuple[str, ...] = ()
    if stale:
        outcome = "are not used; check any labels there" if is_own else "may be wrong, as may its labels"
        notes += (f"the samples have changed since {meta_path.name} was written, so its settings {outcome}",)
    elif is_own and not is_wav:
        notes += (f"settings are from {meta_path.name}, which an earlier --annotate wrote",)
    return [replace(recording, notes=recording.notes + notes) for recording in recordings]


def read_metadata(meta_path: Path) -> Metadata:
    return Metadata(read_json(whole_file(meta_path)))


def metadata_path(path: Path) -> Path | None:
    """The metadata of a file: itself, its pair, or `x.cu8.sigmf-meta` or `x.sigmf-meta` if that names it."""
    if path.suffix.lower() == META:
        return path
    if path.suffix.lower() == DATA:
        return with_ending(path.with_suffix(""), META)
    if own := with_ending(path, META):
        return own
    shared = with_ending(path.with_suffix(""), META)
    with suppress(InputError):  # broken metadata that may be another file's is no fault of this one
        if shared and field(read_metadata(shared).header, "dataset") == path.name:
            return shared
    return None


def data_path(meta_path: Path, metadata: Metadata) -> Path:
    """The file of samples, which must lie in the metadata's own folder."""
    base, name = meta_path.with_suffix(""), dataset_name(metadata)
    named = with_ending(meta_path.with_name(name), "") if name else None
    if found := named or with_ending(base, DATA) or (None if name else with_ending(base, "")):
        return found
    if field(metadata.header, "metadata_only") is True:
        raise InputError("is metadata without samples (core:metadata_only); give a recording that has them")
    raise InputError(f"lacks its data file; put {name or base.name + DATA!r} beside it")


def dataset_name(metadata: Metadata) -> str | None:
    """core:dataset, which may only be a bare name."""
    name = field(metadata.header, "dataset")
    if name and (not isinstance(name, str) or name in (".", "..") or set(name) & set("/\\\0")):
        raise InputError(
            f"has core:dataset {name!r:.80}; it must be the bare name of a file in the same folder"
        )
    return name or None


def _described_wav(path: Path, recording: Recording, metadata: Metadata) -> Recording:
    """A WAV file knows its own layout best. The metadata adds labels, and can correct the tuning."""
    rate_hz, notes = stated_hz(number(metadata.header, "sample_rate")), recording.notes
    if rate_hz and rate_hz != recording.sample_rate_hz:
        notes += (
            f"the rate of {format_hz(rate_hz, 'S/s')} is from its SigMF metadata; its WAV header differs",
        )
    centre_hz = number(metadata.captures[0][1], "frequency")
    segments = tuple(replace(part, centre_hz=centre_hz or part.centre_hz) for part in recording.segments)
    rate_hz = rate_hz or recording.sample_rate_hz
    return with_labels(
        Recording(str(path), segments, rate_hz, recording.description, path, notes=notes), metadata
    )
