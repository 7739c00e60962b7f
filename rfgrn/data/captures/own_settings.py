"""The settings in the SigMF metadata that rfgrn writes beside a raw or WAV file.

They only remember how the file was last opened. So, until the user edits them, a later run may correct them,
and they lapse if the file is recorded again.
"""

import hashlib
from pathlib import Path
from typing import cast

from rfgrn.data.captures.authorship import digest
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sigmf_meta import Fields, Metadata
from rfgrn.data.captures.stored import FileRows, StoredSamples, whole_file
from rfgrn.errors import InputError

_VERSION = "1.2.0"
_EXTENSION = {"name": "rfgrn", "version": "1.0.0", "optional": True}
_SETTINGS_DIGEST, _FILE_DIGEST = "rfgrn:settings_digest", "rfgrn:file_digest"
_GLOBAL_KEYS = ("core:datatype", "core:sample_rate", "core:trailing_bytes", "core:num_channels")
_CAPTURE_KEYS = ("core:frequency", "core:header_bytes")
_HASHED_BYTES = 2**16


def new_metadata(dataset: str | None) -> Metadata:
    """Metadata that awaits its settings. `dataset` names the file, unless that is its .sigmf-data."""
    header = {"core:version": _VERSION, "core:extensions": [_EXTENSION]}
    header |= {"core:dataset": dataset} if dataset else {}
    return Metadata({"global": header, "captures": [{"core:sample_start": 0}], "annotations": []})


def record_settings(metadata: Metadata, recording: Recording) -> None:
    """Describe a raw or WAV file as it was opened, and leave the other fields as they are."""
    segment = recording.segments[0]
    rows = cast(FileRows, cast(StoredSamples, segment.samples).rows)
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
    metadata.header[_FILE_DIGEST] = _file_digest(path)


def has_own_settings(metadata: Metadata) -> bool:
    """Whether its settings are as rfgrn wrote them."""
    return metadata.header.get(_SETTINGS_DIGEST) == digest(_settings(metadata))


def is_stale(metadata: Metadata, data_path: Path) -> bool:
    """Whether rfgrn wrote it for other contents of the file."""
    return _FILE_DIGEST in metadata.header and metadata.header[_FILE_DIGEST] != _file_digest(data_path)


def _settings(metadata: Metadata) -> Fields:
    return {
        "captures": len(metadata.captures),
        **{key: metadata.header.get(key) for key in _GLOBAL_KEYS},
        **{key: metadata.captures[0][1].get(key) for key in _CAPTURE_KEYS},
    }


def _file_digest(path: Path) -> str:
    """Of its size and its start, which a copy keeps and a new recording does not."""
    data = whole_file(path)
    start = data.read(0, min(len(data), _HASHED_BYTES)).tobytes()
    return hashlib.sha256(b"%d " % len(data) + start).hexdigest()[:16]
