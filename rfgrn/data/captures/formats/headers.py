"""Files that are a header and then plain samples, as recorders and test instruments write them."""

import math
import re
import struct
import tarfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfgrn.data.captures import unpack
from rfgrn.data.captures.metadata import stated_time, unix_time
from rfgrn.data.captures.plausibility import REMEDY, Evidence, settle_format
from rfgrn.data.captures.quantities import stated_hz
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat, find_format
from rfgrn.data.captures.sidecar import with_ending
from rfgrn.data.captures.stored import ByteRuns, SampleTable, StoredSamples, whole_file
from rfgrn.data.captures.stretches import Stretch, check_headers, join_stretches
from rfgrn.data.captures.unpack import Unpacker, decompressed
from rfgrn.data.reading.packed import is_plain_tar, tar_members
from rfgrn.data.reading.text import MAX_XML_BYTES, xml_fields
from rfgrn.errors import InputError

SUFFIXES = (".sdriq", ".ziq", ".blue", ".bb", ".wv", ".tiq", ".iq.tar")
DETACHED = ".det"  # the samples of a BLUE header that stands alone
MAX_TAGS = 100_000

_MAX_TEXT_BYTES = 2**20  # of the keywords that are searched
_IQ_TAR_MEMBERS = 8  # it has three, and macOS adds a hidden one to each


@dataclass(frozen=True)
class _Layout:
    """What a header says of the samples in `data`, which is one run of bytes.

    Attributes
    ----------
    stated_bytes : int or None
        Their length. None, or the 0 that a recorder leaves when it is killed, means all of `data`.
    cuts : sequence of int
        The offsets in `data` before which time is missing.
    time : datetime or None
        That of the first sample.
    """

    data: ByteRuns
    sample_format: SampleFormat
    rate_hz: float | None
    centre_hz: float | None = None
    stated_bytes: int | None = None
    channels: int = 1
    cuts: Sequence[int] = ()
    is_polar: bool = False
    notes: tuple[str, ...] = ()
    time: datetime | None = None


class _Kind(NamedTuple):
    title: str
    recognises: Callable[[Path, bytes], object]
    layouts: Callable[[Path, ByteRuns, SampleFormat | None], list[_Layout]]


def recognises(path: Path, head: bytes) -> bool:
    return any(kind.recognises(path, head) for kind in _KINDS)


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    file = whole_file(path)
    kind = next(kind for kind in _KINDS if kind.recognises(path, _bytes(file, 0, 512)))
    return [
        _recording(f"{path}:{number}", path, kind.title, layout)
        for number, layout in enumerate(kind.layouts(path, file, given))
    ]


def _recording(name: str, path: Path, title: str, layout: _Layout) -> Recording:
    data, notes = layout.data, layout.notes
    size = min(layout.stated_bytes or len(data), len(data))
    if size < (layout.stated_bytes or 0):
        notes += (
            f"its header gives {layout.stated_bytes:,} bytes of samples, but {size:,} are there and are read",
        )
    if size < 0 or layout.channels < 1:
        raise ValueError("its header states an impossible size")
    starts = [0, *(cut for cut in layout.cuts if 0 < cut < size)]
    stretches = [
        Stretch(data.runs[0][0] + start, stop - start, layout.centre_hz, True, None if start else layout.time)
        for start, stop in zip(starts, [*starts[1:], size], strict=True)
    ]
    segments = join_stretches(data.source, stretches, layout.sample_format, layout.channels)
    if layout.is_polar:
        segments = tuple(replace(part, samples=_Polar.of(part.samples)) for part in segments)
    return Recording(
        name, segments, layout.rate_hz, f"{title}, {layout.sample_format.name}", path, notes=notes
    )


def _bytes(data: ByteRuns, start: int, count: int) -> bytes:
    """Up to `count` bytes."""
    part = data.part(start, count)
    return part.read(0, len(part)).tobytes()


def _rate_hz(period_s: float) -> float | None:
    return stated_hz(f"{1 / period_s:.12g}") if period_s > 0 else None


def _has_sdriq_checksum(head: bytes) -> bool:
    """SDRangel's header has no magic number."""
    return zlib.crc32(head[:28]).to_bytes(4, "little") == head[28:32]


def _sdriq(path: Path, file: ByteRuns, given: SampleFormat | None) -> list[_Layout]:
    head = _bytes(file, 0, 32)
    rate_hz, centre_hz, stamp, bits = struct.unpack("<IQQI8x", head)
    if not _has_sdriq_checksum(head) or bits not in (16, 24):
        raise InputError(
            "has a damaged SDRangel header; pass --skip-bytes 32 with --rate, and --format cs32 or cs16"
        )
    sample_format = FORMATS["cs16"] if bits == 16 else replace(FORMATS["cs32"], spare_bits=8)
    time = unix_time(stamp) or unix_time(stamp / 1000)  # later versions count milliseconds
    return [_Layout(file.part(32), sample_format, stated_hz(rate_hz), stated_hz(centre_hz), time=time)]


def _ziq(path: Path, file: ByteRuns, given: SampleFormat | None) -> list[_Layout]:
    is_compressed, bits, rate_hz, note_bytes = struct.unpack("<4x?BQQ", _bytes(file, 0, 22))
    if bits not in (8, 16, 32):
        raise ValueError(f"SatDump writes no samples of {bits} bits")
    data = file.part(22 + note_bytes)
    if is_compressed:  # the recorder never ends its zstd frame, so a stream that just stops is whole
        data = Unpacker(path).unpack(decompressed(path, data.runs[0][0]))
    return [_Layout(data, FORMATS["cf32" if bits == 32 else f"cs{bits}"], stated_hz(rate_hz))]


_BLUE_ORDERS = {b"EEEI": "<", b"IEEE": ">"}
_BLUE_TYPES = {b"B": "i1", b"I": "i2", b"L": "i4", b"X": "i8", b"F": "f4", b"D": "f8"}
_BLUE_HERTZ = 3  # among the codes for units
_BLUE_EPOCH_S = -631_152_000  # the start of 1950, in Unix time


def _blue(path: Path, file: ByteRuns, given: SampleFormat | None) -> list[_Layout]:
    head = _bytes(file, 0, 512)
    order, data_order = _BLUE_ORDERS[head[4:8]], _BLUE_ORDERS[head[8:12]]
    is_detached, keyword_block, keyword_bytes, start, size, kind, mode, component = struct.unpack_from(
        f"{order}i8xIIddicc", head, 12
    )
    period_s, units, frame, frame_period_s = struct.unpack_from(f"{order}diI8xd", head, 264)
    if kind // 1000 not in (1, 2) or units == _BLUE_HERTZ or component not in _BLUE_TYPES:
        raise InputError(
            "is a BLUE file of spectra or records, not of samples in time; give a type 1000 file"
        )
    if mode not in (b"C", b"S"):
        raise InputError(f"is a BLUE file of vectors, not IQ; {REMEDY}")
    sample_format, data = SampleFormat.of(data_order + _BLUE_TYPES[component]), file
    sample_format = sample_format.real if mode == b"S" else sample_format
    timecode_s, first_s = struct.unpack_from(f"{order}d192xd", head, 56)
    time = unix_time(_BLUE_EPOCH_S + timecode_s + first_s)
    if is_detached:
        if not (samples_path := with_ending(path.with_suffix(""), DETACHED)):
            raise InputError(f"is a BLUE header without samples; put {path.stem + DETACHED!r} beside it")
        data = whole_file(samples_path)
    data = data.part(int(start))
    keywords = dict(item.partition(b"=")[::2] for item in head[164:256].split(b"\0"))
    centre_hz = stated_hz(keywords.get(b"RF_FREQ", b"").decode("latin-1"))
    extended = _bytes(file, 512 * keyword_block, min(keyword_bytes, _MAX_TEXT_BYTES))
    centre_hz = stated_hz(_blue_keyword(extended, b"RF_FREQ", order)) or centre_hz
    step = frame * sample_format.sample_bytes
    abut = kind < 2000 or not frame_period_s or math.isclose(frame_period_s, frame * period_s, rel_tol=1e-6)
    cuts = range(0) if abut else range(0, min(int(size), len(data)), step)
    check_headers(len(cuts), MAX_TAGS)
    return [_Layout(data, sample_format, _rate_hz(period_s), centre_hz, int(size), cuts=cuts, time=time)]


def _blue_keyword(extended: bytes, wanted: bytes, order: str) -> object:
    """A value of the extended header, whose records are three lengths, a type, the value and the name."""
    position = 0
    while position + 8 <= len(extended):
        length, overhead, name_length, kind = struct.unpack_from(f"{order}IHBc", extended, position)
        end = position + 8 + length - overhead
        if not 8 <= overhead <= length:
            break
        if extended[end : end + name_length] == wanted:
            value = extended[position + 8 : end]
            if kind in _BLUE_TYPES:
                return np.frombuffer(value, order + _BLUE_TYPES[kind], 1).item()
            return value.strip(b"\0").decode("latin-1")
        position += length
    return None


_BB_FORMATS = {(2, 8): "cf32", (4, 4): "cs16"}  # by MATLAB's code for the type, and the bytes of a sample
_BB_SHAPE = struct.Struct("<BIII")  # those two, the samples and the channels
_BB_SHAPE_PATTERN = rb"(?=[\x01-\x10][\x01\x02\x04\x08\x10]\0{3}.{4}[^\0]\0{3})"


def _baseband(path: Path, file: ByteRuns, given: SampleFormat | None) -> list[_Layout]:
    """MathWorks does not publish the layout. The user's metadata lies between the tuning and the shape."""
    head = _bytes(file, 0, _MAX_TEXT_BYTES)
    rate_hz, centre_hz, n_metadata = struct.unpack_from("<20xd8xdI", head)
    for found in re.compile(_BB_SHAPE_PATTERN, re.DOTALL).finditer(head, 48):
        code, width, length, channels = _BB_SHAPE.unpack_from(head, found.start())
        data = file.part(found.start() + _BB_SHAPE.size)
        if (found.start(), n_metadata) == (48, 0) or width * length * channels == len(data):
            break
    else:
        raise InputError("is a MATLAB baseband file whose samples were not found; save them as a MAT file")
    if channels > 1:
        raise InputError(f"is a MATLAB baseband file of {channels} channels; save them as a MAT file")
    sample_format = FORMATS.get("cf64" if width == 16 else _BB_FORMATS.get((code, width), ""))
    if sample_format is None:
        sample_format, _ = settle_format(Evidence(data), None, "its header", given)
    if sample_format.sample_bytes != width:
        raise InputError(f"has samples of {width} bytes, which are not {sample_format.name}; {REMEDY}")
    return [_Layout(data, sample_format, stated_hz(rate_hz), stated_hz(centre_hz), width * length)]


_WV_TAG = re.compile(rb"\s*\{([^:{}]{1,80}?)(?:-(\d{1,19}): ?#|:([^}]*)\})")


def _wv(path: Path, file: ByteRuns, given: SampleFormat | None) -> list[_Layout]:
    """Tags are {NAME:text}, or {NAME-n:# with n - 1 bytes and }. The samples are the last."""
    tags, text, origin, position = dict[bytes, str](), b"", 0, 0
    for count in range(1, MAX_TAGS + 2):
        check_headers(count, MAX_TAGS)
        if not (tag := _WV_TAG.match(text, position - origin)):
            text, origin = _bytes(file, position, _MAX_TEXT_BYTES), position
        if not (tag := tag or _WV_TAG.match(text)) or tag[1] == b"WWAVEFORM":
            raise InputError("is an R&S waveform that is encrypted or lacks its samples; export it again")
        position = origin + tag.end()
        size = int(tag[2] or 1) - 1
        if tag[1] == b"WAVEFORM":
            break
        position += size + bool(tag[2])
        tags[tag[1]] = (tag[3] or b"").decode("latin-1")
    data = file.part(position)
    if b"MWV_SEGMENT_START" not in tags:
        return [_Layout(data.part(0, size), FORMATS["cs16"], stated_hz(tags.get(b"CLOCK")), None, size)]
    starts = [4 * int(start) for start in tags[b"MWV_SEGMENT_START"].split(",")]
    if starts != sorted(starts) or len(starts) > MAX_TAGS:
        raise ValueError("its segments are out of order or too many")
    clocks = tags.get(b"MWV_SEGMENT_CLOCK", "").split(",")
    clocks = clocks if len(clocks) == len(starts) and all(clocks) else [tags.get(b"CLOCK", "")] * len(starts)
    layouts = []
    segments = zip(map(stated_hz, clocks), starts, [*starts[1:], size], strict=True)
    for rate_hz, group in groupby(segments, key=lambda segment: segment[0]):
        _, firsts, ends = zip(*group, strict=True)
        length, cuts = ends[-1] - firsts[0], [first - firsts[0] for first in firsts]
        layouts.append(
            _Layout(data.part(firsts[0], length), FORMATS["cs16"], rate_hz, None, length, cuts=cuts)
        )
    return layouts


def _is_iq_tar(path: Path, head: bytes) -> bool:
    """Whether it is named as one, or is a plain tar with R&S's XML among its first members."""
    if path.name.lower().endswith("iq.tar"):
        return unpack.is_archive(head)
    if not is_plain_tar(head):
        return False
    with suppress(InputError, tarfile.TarError), closing(tar_members(path)) as members:
        return any(
            member.name.lower().endswith(".xml") and b"<RS_IQ_TAR_FileFormat" in file.read(_MAX_TEXT_BYTES)
            for member, file in islice(members, _IQ_TAR_MEMBERS)
        )
    return False


def _iq_tar(path: Path, file: ByteRuns, given: SampleFormat | None) -> list[_Layout]:
    members = {name.rpartition("/")[2]: data for name, data in unpack.members(path).items()}
    names = [name for name in members if name.lower().endswith(".xml") and not name.startswith("._")]
    if len(names) != 1:
        raise InputError(f"holds {len(names)} .xml files, where R&S writes one; export it again")
    fields = xml_fields(_bytes(members[names[0]], 0, MAX_XML_BYTES + 1))
    form, sample_format = fields["Format"].lower(), find_format(fields["DataType"])
    if form not in ("complex", "polar", "real") or sample_format is None:
        raise ValueError("its Format or DataType is not one of R&S's")
    sample_format = sample_format.real if form == "real" else sample_format
    if (data := members.get(fields["DataFilename"])) is None:
        raise InputError(f"lacks the data file {fields['DataFilename']!r:.200}; export it again")
    channels = int(fields.get("NumberOfChannels", 1))
    size = int(fields.get("Samples", 0)) * channels * sample_format.sample_bytes
    rate_hz, centre_hz = stated_hz(fields.get("Clock")), stated_hz(fields.get("CenterFrequency"))
    return [_Layout(data, sample_format, rate_hz, centre_hz, size, channels, is_polar=form == "polar")]


@dataclass(frozen=True)
class _Polar:
    """Rows of I and Q, from rows of a magnitude and a phase in radians."""

    stored: SampleTable

    @classmethod
    def of(cls, samples: object) -> StoredSamples:
        assert isinstance(samples, StoredSamples)
        return StoredSamples(cls(samples.rows), FORMATS["cf64"])

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            magnitude, phase_rad = self.stored[span].astype(float).T
            return np.column_stack([magnitude * np.cos(phase_rad), magnitude * np.sin(phase_rad)])


_TIQ_START = re.compile(rb'<DataFile\s+offset="(\d{1,12})"')


def _tiq(path: Path, file: ByteRuns, given: SampleFormat | None) -> list[_Layout]:
    start = int(_TIQ_START.findall(_bytes(file, 0, 512))[0])
    fields = xml_fields(_bytes(file, 0, min(start, MAX_XML_BYTES + 1)).rstrip(b"\0"))
    sample_format = (
        find_format(fields.get("NumberFormat", "").replace("Single", "float32")) or FORMATS["cs32"]
    )
    size = int(fields.get("NumberSamples", 0)) * sample_format.sample_bytes
    rate_hz, centre_hz = stated_hz(fields.get("SamplingFrequency")), stated_hz(fields.get("Frequency"))
    time = stated_time(fields.get("DateTime"), zone=None)
    return [_Layout(file.part(start), sample_format, rate_hz, centre_hz, size, time=time)]


_KINDS = (
    _Kind("SatDump ZIQ", lambda _, head: head.startswith(b"ZIQ_"), _ziq),
    _Kind("X-Midas BLUE", lambda _, head: re.match(rb"BLUE(EEEI|IEEE){2}", head), _blue),
    _Kind("MATLAB baseband", lambda _, head: head.startswith(b"BasebandVer"), _baseband),
    _Kind("R&S waveform", lambda _, head: head.startswith(b"{TYPE:"), _wv),
    _Kind("Tektronix TIQ", lambda _, head: _TIQ_START.search(head), _tiq),
    _Kind("R&S iq-tar", _is_iq_tar, _iq_tar),
    _Kind(
        "SDRangel", lambda path, head: path.suffix.lower() == ".sdriq" or _has_sdriq_checksum(head), _sdriq
    ),
)
