"""Writing what was found in a recording as SigMF annotations."""

import hashlib
import json
import os
import re
import threading
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfgrn.data.captures.formats import raw, wav
from rfgrn.data.captures.kinds import reader_of
from rfgrn.data.captures.quantities import MAX_HZ
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.data.captures.sidecar import with_ending
from rfgrn.data.captures.sigmf import collection as sigmf_collection
from rfgrn.data.captures.sigmf import pair
from rfgrn.data.captures.sigmf.layout import Part
from rfgrn.data.captures.sigmf.meta import (
    MAX_ANNOTATIONS,
    Fields,
    Metadata,
    count,
    field,
    is_model_labelled,
    is_signed,
    number,
    position,
    signed,
)
from rfgrn.data.captures.sigmf.pair import has_own_settings, new_metadata, record_settings
from rfgrn.data.reading.checks import naming
from rfgrn.data.reading.text import check_json
from rfgrn.errors import InputError
from rfgrn.files import write_files
from rfgrn.radio.box import Box, as_array, overlaps

_EDGES = ("freq_lower_edge", "freq_upper_edge")
_SAME = 0.5  # the share of their joint extent, in time and in frequency, that two marks of one signal cover

_WRITING = threading.Lock()  # two files that share a stem must not both find its metadata's name free


class Found(NamedTuple):
    """A signal to annotate. Its box is in the samples of its segment."""

    segment: Segment
    box: Box
    label: str
    comment: str = ""


def write_annotations(
    recording: Recording,
    found: Iterable[tuple[Segment, Box, str, str]],
    *,
    generator: str,
    within: Iterable[tuple[Segment, Box]] | None = None,
) -> Path:
    """Put the found signals in a recording's SigMF metadata.

    A raw or WAV file gets new metadata beside it, whose settings later calls bring up to date. Existing
    metadata keeps everything but what an earlier call wrote and nobody has changed.
    The samples are never touched, and a failure leaves the old metadata whole.

    Parameters
    ----------
    found : iterable of Found, or of tuples like it
    generator : str
        What named the signals, such as "rfgrn 0.1.0". It is stored marked as model-labelled, and
        `open_recordings` leaves annotations with that mark out of `Segment.annotations`.
    within : iterable of (Segment, Box), optional
        The part that was looked at, if not all was. What an earlier call wrote outside it stays.

    Returns
    -------
    Path
        The metadata file.

    Raises
    ------
    InputError
        If SigMF cannot describe the file (an archive, MAT...), or its metadata cannot be written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from rfgrn.data.captures import open_recordings
    >>> with TemporaryDirectory() as folder:
    ...     np.exp(0.2j * np.pi * np.arange(4096)).astype("complex64").tofile(path := f"{folder}/tone.cf32")
    ...     (recording,) = open_recordings(path, rate_hz=1e6)
    ...     tone = Found(recording.segments[0], Box(0, 4096, offset=0.1, bandwidth=0.01), "carrier")
    ...     write_annotations(recording, [tone], generator="rfgrn 0.1.0").name
    'tone.sigmf-meta'
    """
    with naming(recording.name), _WRITING:
        path = recording.path
        if path is None or not _can_be_described(path):
            raise InputError(
                "cannot be annotated in place: only SigMF pairs and uncompressed raw IQ and WAV can; "
                "--sigmf DIR writes an annotated copy"
            )
        if known := pair.metadata_path(path):
            meta_path, metadata = known, pair.read_metadata(known)
        else:
            meta_path = _free_name(path)
            metadata = new_metadata(None if path.suffix.lower() == pair.DATA else path.name)
        theirs = [item for item in metadata.annotations if not is_model_labelled(item)]
        earlier = list(filter(is_model_labelled, metadata.annotations))
        before = _tuning(metadata, 0)
        if not known or has_own_settings(metadata):
            record_settings(metadata, recording)
            _retune(theirs, before, _tuning(metadata, 0))
        _state_centres(metadata)
        origin = metadata.index_origin(theirs)
        first = recording.first_sample if isinstance(recording, Part) else 0
        ours = [signed(_annotation(Found(*signal), metadata, origin, first), generator) for signal in found]
        if within is None or before != _tuning(metadata, 0):  # at another tuning they would lie elsewhere
            kept = _of_other_parts(metadata, recording, origin)
        else:
            regions = [_annotation(Found(*region, ""), metadata, origin, first) for region in within]
            kept = _outside(earlier, regions)
        ours = _without_adopted(ours, theirs) + kept
        if len(theirs) + len(ours) > MAX_ANNOTATIONS:
            raise InputError(f"would have over {MAX_ANNOTATIONS:,} annotations, which is the limit; split it")
        metadata.body["annotations"] = sorted(theirs + ours, key=lambda item: position(item, "sample_start"))
        _save(metadata.document, meta_path)
    return meta_path


def _can_be_described(path: Path) -> bool:
    try:
        return reader_of(path) in (pair, wav, raw)
    except InputError:  # it opened only because its header was skipped
        return False


def _free_name(path: Path) -> Path:
    """`x.sigmf-meta` for `x.cu8`, unless that is another file's metadata or is due to `x.sigmf-data`."""
    taken = any(with_ending(path.with_suffix(""), suffix) for suffix in (pair.META, pair.DATA))
    if taken and path.suffix.lower() != pair.DATA:
        return path.with_name(path.name + pair.META)
    return path.with_suffix(pair.META)


def _state_centres(metadata: Metadata) -> None:
    """Without a centre, edges count from 0. IQEngine must be told so, and fails if there is no capture."""
    if not metadata.body.get("captures"):
        metadata.captures[0][1]["core:sample_start"] = count(metadata.header, "offset")
        metadata.body["captures"] = [metadata.captures[0][1]]
    if all(number(capture, "frequency") is None for _, capture in metadata.captures):
        for _, capture in metadata.captures:
            capture["core:frequency"] = 0


def _of_other_parts(metadata: Metadata, recording: Recording, origin: int) -> list[Fields]:
    """Our annotations on the file's samples at other rates, which have calls of their own."""
    if not isinstance(recording, Part):
        return []
    start, last = origin + recording.first_sample, recording.segments[-1]
    own = range(start, start + last.first_sample + len(last.samples))
    ours = filter(is_model_labelled, metadata.annotations)
    return [item for item in ours if position(item, "sample_start") not in own]


def _outside(items: list[Fields], regions: list[Fields]) -> list[Fields]:
    """The annotations that share no time with a region whose band holds their middle."""
    start, stop, middle, width = as_array(list(map(_box, regions))).T
    return [
        item
        for item, box in zip(items, map(_box, items), strict=True)
        if not np.any((box.start < stop) & (start < box.stop) & ~(abs(box.offset - middle) > width / 2))
    ]


def _tuning(metadata: Metadata, sample: int) -> tuple[float | None, float]:
    """The rate, and the frequency that an annotation gives to the middle of the band at this sample."""
    capture = metadata.capture_at(sample)[0]
    return metadata.rate_hz(capture), number(capture, "frequency") or 0.0


def _annotation(signal: Found, metadata: Metadata, origin: int, first: int) -> Fields:
    """Frequencies follow the metadata's own rate and centre, so they mark the right place in any viewer."""
    segment, box, label, comment = signal
    if count(metadata.header, "num_channels") > 1:  # SigMF has no field for an annotation's channel
        comment = f"channel {segment.channel}; {comment}".removesuffix("; ")
    first += segment.first_sample
    return marked(Found(segment, box, label, comment), origin + first, *_tuning(metadata, first))


def marked(signal: Found, first: int, rate_hz: float | None, centre_hz: float) -> Fields:
    """The annotation of a signal whose segment starts at the index `first`."""
    _, box, label, comment = signal
    annotation: Fields = {
        "core:sample_start": first + int(box.start),
        "core:sample_count": int(box.stop - box.start),
    }
    if rate_hz:
        for edge, side in (("lower", -0.5), ("upper", 0.5)):
            frequency = min(max(float(box.offset + side * box.bandwidth), -0.5), 0.5)
            annotation[f"core:freq_{edge}_edge"] = centre_hz + frequency * rate_hz
    texts = {"core:label": label, "core:comment": comment}
    return annotation | {key: text for key, text in texts.items() if text}


def _save(document: Fields, path: Path) -> None:
    """Write the metadata, and bring its hash up to date in the collections that list it."""
    files = {path.name: json_bytes(document)}
    check_json(files[path.name])
    digest = hashlib.sha512(files[path.name]).hexdigest()
    for collection in filter(Path.is_file, path.parent.glob("*.sigmf-collection") if path.exists() else ()):
        if updated := sigmf_collection.with_hash(collection, path.stem, digest):
            files[collection.name] = json_bytes(updated)
    for name in files:
        _check_writable(path.with_name(name))
    try:
        write_files(path.parent, files)
    except OSError as error:
        raise InputError(
            f"{Path(error.filename or path).name} cannot be written ({error.strerror}); "
            "check permissions and space"
        ) from error


def json_bytes(document: Fields) -> bytes:
    """The contents of a metadata file."""
    # A file name that is not UTF-8 holds lone surrogates, which this handler writes as JSON escapes.
    return json.dumps(document, indent=4, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _check_writable(path: Path) -> None:
    """A read-only file is meant to stay as it is. A link that came with a download could lead anywhere."""
    if os.path.lexists(path) and not path.is_file():
        raise InputError(f"{path.name} is a broken link or not a file; remove it, or use --json")
    if path.exists() and not path.stat().st_mode & 0o222:
        raise InputError(f"{path.name} is read-only; allow writing to it, or use --json")


def _without_adopted(ours: list[Fields], theirs: list[Fields]) -> list[Fields]:
    """Ours, less those that the user has adopted, by editing them or deleting their generator."""
    unsigned = {_wording(item) for item in theirs if not is_signed(item) and field(item, "comment")}
    ours = sorted((item for item in ours if _wording(item) not in unsigned), key=_span)
    starts, taken = [_span(item)[0] for item in ours], set()
    for edited in filter(is_signed, theirs):
        start, stop = _span(edited)
        near = range(bisect_left(starts, 2 * start - stop), bisect_left(starts, stop))
        likeness, place = max(((_likeness(ours[at], edited), at) for at in near), default=(0, 0))
        if likeness >= _SAME:
            taken.add(place)
    return [item for place, item in enumerate(ours) if place not in taken]


def _retune(theirs: list[Fields], old: tuple[float | None, float], new: tuple[float | None, float]) -> None:
    """Keep edited annotations on their signals when the rate and centre that we placed them by change."""
    (old_rate_hz, old_centre_hz), (rate_hz, centre_hz) = old, new
    if old == new or not old_rate_hz or not rate_hz:
        return
    for item in filter(is_signed, theirs):
        for edge in _EDGES:
            if (hertz := number(item, edge)) is not None:
                item[f"core:{edge}"] = centre_hz + (hertz - old_centre_hz) / old_rate_hz * rate_hz


def _wording(item: Fields) -> tuple[int, int, str]:
    return *_span(item), str(field(item, "comment"))


def _span(item: Fields) -> tuple[int, int]:
    start = position(item, "sample_start")
    return start, start + position(item, "sample_count")


def _likeness(ours: Fields, edited: Fields) -> float:
    """The intersection over the union of two annotations, in time or in frequency, whichever is less."""
    channel = re.match(r"channel \d+\b", str(field(edited, "comment")))
    if channel and not re.match(rf"{channel[0]}\b", str(field(ours, "comment"))):
        return 0.0
    first, second = as_array([_box(ours), _box(edited)])
    shared = np.array(overlaps(first, second))
    union = np.array([first[1] - first[0] + second[1] - second[0], first[3] + second[3]]) - shared
    return float(np.nanmin(shared / np.where(union, union, 1)))


def _box(item: Fields) -> Box:
    """Its frequencies are scaled so far down that none wraps round. Without both edges they are NaN."""
    low, high = np.array([number(item, edge) for edge in _EDGES], float) / (4 * MAX_HZ)
    return Box(*_span(item), (low + high) / 2, high - low)
