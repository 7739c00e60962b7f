"""Writing what was found in a recording as SigMF annotations."""

import hashlib
import json
import stat
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, cast

from rfgrn.data.captures import raw, sigmf_collection, sigmf_pair, wav
from rfgrn.data.captures.beside import with_ending
from rfgrn.data.captures.kinds import reader_of
from rfgrn.data.captures.quantities import stated_hz
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.data.captures.sigmf_labels import MARK, is_model_labelled
from rfgrn.data.captures.sigmf_meta import (
    MAX_ANNOTATIONS,
    MAX_METADATA_BYTES,
    Fields,
    Metadata,
    count,
    number,
)
from rfgrn.data.captures.stored import FileRows, StoredSamples
from rfgrn.data.formats.checks import naming
from rfgrn.errors import InputError
from rfgrn.files import atomic_write
from rfgrn.radio.box import Box

_VERSION = "1.2.0"
_WRITING = threading.Lock()  # two files that share a stem must not both find its metadata's name free


class Found(NamedTuple):
    """A signal to annotate. Its box is in the samples of its segment."""

    segment: Segment
    box: Box
    label: str
    comment: str = ""


def write_annotations(
    recording: Recording, found: Iterable[tuple[Segment, Box, str, str]], *, generator: str
) -> Path:
    """Put the found signals in a recording's SigMF metadata, and return the path of that file.

    A raw or WAV file gets new metadata beside it. Existing metadata keeps everything but the annotations of
    an earlier call. The samples are never touched, and a failure leaves the old metadata whole.

    Parameters
    ----------
    found : iterable of Found, or of tuples like it
    generator : str
        What named the signals, such as "rfgrn 0.2.0". It is stored marked as model-labelled, and
        `open_recordings` leaves annotations with that mark out of `Segment.annotations`.

    Raises
    ------
    InputError
        If SigMF cannot describe the file (an archive, MAT...), or its metadata cannot be written.
    """
    with naming(recording.name), _WRITING:
        path = recording.path
        if path is None or reader_of(path) not in (sigmf_pair, wav, raw):
            raise InputError(
                "cannot be annotated: only SigMF pairs, raw IQ and WAV can; use --json for its results"
            )
        if meta_path := sigmf_pair.metadata_path(path):
            metadata = sigmf_pair.read_metadata(meta_path)
        else:
            meta_path, metadata = _free_name(path), Metadata(_new_document(recording, path))
        theirs = [item for item in metadata.annotations if not is_model_labelled(item)]
        origin = metadata.index_origin(theirs)
        generator = f"rfgrn {generator.removeprefix('rfgrn').strip()} {MARK}"
        ours = [_annotation(Found(*signal), metadata, origin, generator) for signal in found]
        if len(theirs) + len(ours) > MAX_ANNOTATIONS:
            raise InputError(f"would have over {MAX_ANNOTATIONS:,} annotations, which is the limit; split it")
        metadata.body["annotations"] = sorted(theirs + ours, key=lambda item: count(item, "sample_start"))
        _save(metadata.document, meta_path)
    return meta_path


def _free_name(path: Path) -> Path:
    """`x.sigmf-meta` for `x.cu8`, unless that is another file's metadata or is due to `x.sigmf-data`."""
    taken = any(with_ending(path.with_suffix(""), suffix) for suffix in (sigmf_pair.META, sigmf_pair.DATA))
    if taken and path.suffix.lower() != sigmf_pair.DATA:
        return path.with_name(path.name + sigmf_pair.META)
    return path.with_suffix(sigmf_pair.META)


def _new_document(recording: Recording, path: Path) -> Fields:
    """Metadata that describes a raw or WAV file as it was opened."""
    segment = recording.segments[0]
    rows = cast(FileRows, cast(StoredSamples, segment.samples).rows)
    sample_format = rows.sample_format
    if sample_format.width != sample_format.dtype.itemsize:
        raise InputError(
            "cannot be annotated: SigMF has no 24-bit type; convert it to 32 bits, or use --json"
        )
    if len(rows.data.runs) > 1:
        raise InputError("cannot be annotated: SigMF readers trip on its many data chunks; use --json")
    offset, size = rows.data.runs[0]
    capture = {"core:sample_start": 0} | _stated(
        {"core:frequency": segment.centre_hz, "core:header_bytes": offset}
    )
    header = {
        "core:datatype": sample_format.sigmf_name,
        "core:version": _VERSION,
        "core:sample_rate": recording.sample_rate_hz,
        "core:dataset": path.name if path.suffix.lower() != sigmf_pair.DATA else None,
        "core:trailing_bytes": path.stat().st_size - offset - size,
    }
    return {"global": _stated(header), "captures": [capture], "annotations": []}


def _annotation(signal: Found, metadata: Metadata, origin: int, generator: str) -> Fields:
    """Frequencies follow the metadata's own rate and centre, so they mark the right place in any viewer."""
    segment, box, label, comment = signal
    if count(metadata.header, "num_channels") > 1:  # SigMF has no field for an annotation's channel
        comment = f"channel {segment.channel}; {comment}".removesuffix("; ")
    annotation: Fields = {
        "core:sample_start": origin + segment.first_sample + int(box.start),
        "core:sample_count": int(box.stop - box.start),
    }
    if rate_hz := stated_hz(number(metadata.header, "sample_rate")):
        centre_hz = number(metadata.capture_at(segment.first_sample)[0], "frequency") or 0.0
        for edge, side in (("lower", -0.5), ("upper", 0.5)):
            frequency = min(max(float(box.offset + side * box.bandwidth), -0.5), 0.5)
            annotation[f"core:freq_{edge}_edge"] = centre_hz + frequency * rate_hz
    return annotation | _stated({"core:label": label, "core:comment": comment, "core:generator": generator})


def _stated(fields: Fields) -> Fields:
    return {key: value for key, value in fields.items() if value}


def _save(document: Fields, path: Path) -> None:
    """Write the metadata, and bring its hash up to date in the collections that list it."""
    text = _json_bytes(document)
    if len(text) > MAX_METADATA_BYTES:
        raise InputError(f"would have metadata over the limit of {MAX_METADATA_BYTES >> 20} MiB; split it")
    collections = list(path.parent.glob("*.sigmf-collection")) if path.exists() else []
    _replace(path, text)
    for collection in collections:
        if updated := sigmf_collection.with_hash(collection, path.stem, hashlib.sha512(text).hexdigest()):
            _replace(collection, _json_bytes(updated))


def _json_bytes(document: Fields) -> bytes:
    # A file name that is not UTF-8 holds lone surrogates, which this handler writes as JSON escapes.
    return json.dumps(document, indent=4, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _replace(path: Path, contents: bytes) -> None:
    """Keep the file's permissions. One that is read-only is meant to stay as it is."""
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    if mode is not None and not mode & 0o222:
        raise InputError(f"{path.name} is read-only; allow writing to it, or use --json")
    try:
        with atomic_write(path) as file:
            if mode is not None:
                Path(file.name).chmod(mode)
            file.write(contents)
    except OSError as error:
        raise InputError(
            f"{path.name} cannot be written ({error.strerror}); check permissions and space"
        ) from error
