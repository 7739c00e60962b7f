"""A .sigmf-meta file and the data file that it describes, reached from either.

The settings that rfgrn writes beside a raw or WAV file only remember how that file was last opened. Until the
user edits them, a later run may correct them, and they lapse if the file is recorded again.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from rfgrn.data.captures.formats import compressed, raw, wav
from rfgrn.data.captures.metadata import stated_time
from rfgrn.data.captures.quantities import format_hz, stated_hz
from rfgrn.data.captures.real import AnalyticSamples
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.sidecar import with_ending
from rfgrn.data.captures.sigmf.layout import sigmf_recordings, with_labels
from rfgrn.data.captures.sigmf.meta import Fields, Metadata, digest, field, number, read_json
from rfgrn.data.captures.stored import FileRows, StoredSamples, whole_file
from rfgrn.errors import InputError
from rfgrn.files import file_fingerprint

VERSION = "1.2.0"
EXTENSION = {"name": "rfgrn", "version": "1.0.0", "optional": True}
_SETTINGS_DIGEST, _FILE_DIGEST = "rfgrn:settings_digest", "rfgrn:file_digest"
_GLOBAL_KEYS = ("core:datatype", "core:sample_rate", "core:trailing_bytes", "core:num_channels")
_CAPTURE_KEYS = ("core:frequency", "core:header_bytes")

META, DATA = ".sigmf-meta", ".sigmf-data"
SUFFIXES = (META,)


def recognises(path: Path, head: bytes) -> bool:
    return metadata_path(path) is not None


def read(path: Path, given: SampleFormat | None, *, stored: Path | None = None) -> list[Recording]:
    """The recordings of a pair. `stored` is where the samples lie, if `path` only names them."""
    meta_path = metadata_path(path) or path
    metadata = read_metadata(meta_path)
    data_file = data_path(meta_path, metadata) if path == meta_path else stored or path
    data = whole_file(data_file)
    is_wav = wav.recognises(data_file, data.read(0, min(12, len(data))).tobytes())
    is_own, stale = has_own_settings(metadata), _is_stale(metadata, data_file)
    if is_own and stale:
        (bare,) = (wav if is_wav else raw).read(data_file, given)
        recordings = [with_labels(replace(bare, name=str(path), path=path), metadata)]
    elif is_wav:
        recordings = [_described_wav(path, wav.read(data_file, given)[0], metadata)]
    else:
        recordings = sigmf_recordings(str(stored or path), path, metadata, data, given)
    notes: tuple[str, ...] = ()
    if stale:
        outcome = "are not used; check any labels there" if is_own else "may be wrong, as may its labels"
        notes += (f"the samples have changed since {meta_path.name} was written, so its settings {outcome}",)
    elif is_own and not is_wav:
        notes += (f"settings are from {meta_path.name}, which an earlier --annotate wrote",)
    return [replace(recording, notes=recording.notes + notes) for recording in recordings]


def read_metadata(meta_path: Path) -> Metadata:
    """The contents of a .sigmf-meta file."""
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


def compressed_data(meta_path: Path) -> Path | None:
    """`x.sigmf-data.gz` or the like for `x.sigmf-meta`, unless there is a plain `x.sigmf-data`."""
    base = meta_path.with_suffix("") if meta_path.suffix.lower() == META else None
    if base is None or with_ending(base, DATA):
        return None
    return next(filter(None, (with_ending(base, DATA + suffix) for suffix in compressed.WRAPPERS)), None)


def metadata_of_compressed(path: Path) -> Path | None:
    """`x.sigmf-meta` for `x.sigmf-data.gz` or the like."""
    is_wrapped = path.suffix.lower() in compressed.WRAPPERS and path.stem.lower().endswith(DATA)
    return metadata_path(path.with_suffix("")) if is_wrapped else None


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
    time = stated_time(field(metadata.captures[0][1], "datetime"))
    segments = tuple(
        replace(part, centre_hz=centre_hz or part.centre_hz, time=time or part.time)
        for part in recording.segments
    )
    rate_hz = rate_hz or recording.sample_rate_hz
    described = replace(recording, name=str(path), path=path, segments=segments, sample_rate_hz=rate_hz)
    return with_labels(replace(described, notes=notes), metadata)


def new_metadata(dataset: str | None) -> Metadata:
    """Metadata that awaits its settings. `dataset` names the file, unless that is its .sigmf-data."""
    header = {"core:version": VERSION, "core:extensions": [EXTENSION]}
    header |= {"core:dataset": dataset} if dataset else {}
    return Metadata({"global": header, "captures": [{"core:sample_start": 0}], "annotations": []})


def record_settings(metadata: Metadata, recording: Recording) -> None:
    """Describe a raw or WAV file as it was opened, and leave the other fields as they are."""
    segment = recording.segments[0]
    stored = segment.samples.stored if isinstance(segment.samples, AnalyticSamples) else segment.samples
    rows = cast(StoredSamples, stored).rows
    if not isinstance(rows, FileRows) or rows.n_columns > rows.sample_format.n_components:
        raise InputError("cannot be annotated in place as a real signal, unless it is mono; use --sigmf DIR")
    sample_format, path = rows.sample_format, rows.data.source.path
    if sample_format.width != sample_format.dtype.itemsize:
        raise InputError(
            "cannot be annotated: SigMF has no 24-bit type; convert it to 32 bits, or use --sigmf DIR"
        )
    if len(rows.data.runs) > 1:
        raise InputError("cannot be annotated: SigMF readers trip on its many data chunks; use --sigmf DIR")
    offset, size = rows.data.runs[0]
    settings = {
        "core:datatype": sample_format.sigmf_name,
        "core:sample_rate": recording.sample_rate_hz,
        "core:trailing_bytes": path.stat().st_size - offset - size,
        "core:frequency": segment.centre_hz,
        "core:header_bytes": offset,
    }
    for key, value in settings.items():
        fields = metadata.header if key in _GLOBAL_KEYS else metadata.captures[0][1]
        if value:
            fields[key] = value
        else:
            fields.pop(key, None)
    metadata.header[_SETTINGS_DIGEST] = digest(_settings(metadata))
    metadata.header[_FILE_DIGEST] = file_fingerprint(path)


def has_own_settings(metadata: Metadata) -> bool:
    """Whether its settings are as rfgrn wrote them."""
    return metadata.header.get(_SETTINGS_DIGEST) == digest(_settings(metadata))


def _is_stale(metadata: Metadata, data_path: Path) -> bool:
    """Whether rfgrn wrote it for other contents of the file."""
    return _FILE_DIGEST in metadata.header and metadata.header[_FILE_DIGEST] != file_fingerprint(data_path)


def _settings(metadata: Metadata) -> Fields:
    return {
        "captures": len(metadata.captures),
        **{key: metadata.header.get(key) for key in _GLOBAL_KEYS},
        **{key: metadata.captures[0][1].get(key) for key in _CAPTURE_KEYS},
    }
