"""IQ in WAV and RF64 files: I on the left, Q on the right.

The usual WAV libraries trust sizes that recorders leave unfinished or wrapped, and read one of a KiwiSDR's
many data chunks, so the chunks are walked here.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rfgrn.data.captures.metadata import stated_time, time_in_name, tuning_in_name
from rfgrn.data.captures.quantities import format_hz, stated_hz
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat
from rfgrn.data.captures.stored import Source
from rfgrn.data.captures.stretches import Stretch, check_headers, join_stretches
from rfgrn.errors import InputError

SUFFIXES = (".wav", ".rf64")
MAX_CHUNKS = 2_000_000  # half a day from a KiwiSDR

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_ENCODINGS = {  # by tag and bytes a component
    (_PCM, 1): SampleFormat(np.dtype("u1"), 1, zero=128),
    (_PCM, 2): FORMATS["cs16"],
    (_PCM, 3): SampleFormat(np.dtype("<i4"), 3),
    (_PCM, 4): FORMATS["cs32"],
    (_FLOAT, 4): FORMATS["cf32"],
    (_FLOAT, 8): FORMATS["cf64"],
}
_WRAP = 2**32
_MAX_HEADER_BYTES = 2**16  # of one chunk that is not samples; the rest is skipped


def recognises(path: Path, head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RF64", b"BW64") and head[8:12] == b"WAVE"


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    headers: dict[bytes, bytes] = {}
    runs, notes = [], []
    with path.open("rb") as file:
        for name, offset, stated, size in _chunks(file, path.stat().st_size):
            if name == b"data":
                runs.append((offset, size))
                if size != stated:
                    notes.append(
                        f"its header gives {stated:,} bytes of samples, but {size:,} are there and are read"
                    )
            elif name in (b"fmt ", b"auxi") and name not in headers:
                headers[name] = file.read(min(size, _MAX_HEADER_BYTES))
    if b"fmt " not in headers or not runs:
        raise InputError("is a WAV file that lacks its format or its samples; record or copy it again")
    sample_format, channels, rate_hz = _encoding(headers[b"fmt "])
    centre_hz, centre_notes = _unwrapped(_centre_hz(headers.get(b"auxi", b"")), path, rate_hz)
    time = time_in_name(path.name) or _start_time(headers.get(b"auxi", b""))  # only a name states its zone
    stretches = [Stretch(*run, centre_hz, time=time) for run in runs]
    segments = join_stretches(Source(path), stretches, sample_format, channels)
    description, remarks = f"WAV, {sample_format.name}", (*notes[-1:], *centre_notes)
    return [
        Recording(str(path), segments, stated_hz(rate_hz), description, path, notes=remarks, is_sound=True)
    ]


def _chunks(file: BinaryIO, file_size: int) -> Iterator[tuple[bytes, int, int, int]]:
    """Each chunk's name, offset, stated size and true size, with the file placed at its contents."""
    position, long_size, count = 12, None, 0
    while header := _header_at(file, position, file_size):
        name, stated = header
        offset, size = position + 8, stated
        if name == b"ds64":
            long_size = struct.unpack("<8xQ", file.read(16))[0]
        elif name == b"data":
            if stated == _WRAP - 1 and long_size is not None:
                stated = long_size
            size = _data_size(file, offset, stated, file_size)
        file.seek(offset)
        yield name, offset, stated, size
        position = offset + size + size % 2
        check_headers(count := count + 1, MAX_CHUNKS)


def _header_at(file: BinaryIO, position: int, file_size: int) -> tuple[bytes, int] | None:
    file.seek(min(position, file_size))
    header = file.read(8)
    if len(header) < 8 or not re.fullmatch(rb"\w[\w ]{3}", header[:4]):
        return None
    name, size = struct.unpack("<4sI", header)
    return (name, size) if name in (b"data", b"kiwi") or position + 8 + size <= file_size else None


def _data_size(file: BinaryIO, offset: int, stated: int, file_size: int) -> int:
    """A size is right if the file ends there or another chunk follows. It may have wrapped at 4 GiB.

    Otherwise the recorder stopped before it wrote the size, or the file was cut: samples run to the end.
    """
    rest = file_size - offset
    for size in reversed(range(stated, rest + 1, _WRAP)):
        end = offset + size + size % 2
        if file_size - end < 8 or _header_at(file, end, file_size) or _is_id3(file, end):
            return size
    return rest


def _is_id3(file: BinaryIO, position: int) -> bool:
    """Taggers append their block after the last chunk."""
    file.seek(position)
    return file.read(3) in (b"ID3", b"TAG")


def _encoding(fmt: bytes) -> tuple[SampleFormat, int, int]:
    """The format, the number of signals and the rate. Only two channels may be I and Q."""
    tag, channels, rate_hz, _, block_bytes = struct.unpack_from("<HHIIH", fmt)
    if tag == _EXTENSIBLE:
        (tag,) = struct.unpack_from("<H", fmt, 24)
    if not any(fmt):
        raise InputError(
            "is a WAV file whose header was never filled in, as when airspy_rx is killed; "
            "pass --skip-bytes 44 with --format and --rate"
        )
    if not channels or block_bytes % channels or (tag, block_bytes // channels) not in _ENCODINGS:
        raise InputError(
            f"is compressed audio or has an unknown encoding ({tag:#x}); save it as PCM or float"
        )
    sample_format = _ENCODINGS[tag, block_bytes // channels]
    return (sample_format, 1, rate_hz) if channels == 2 else (sample_format.real, channels, rate_hz)


def _unwrapped(centre_hz: float | None, path: Path, rate_hz: int) -> tuple[float | None, tuple[str, ...]]:
    """The header keeps only the low 32 bits of a centre, so past 4.29 GHz the name has to give the rest."""
    named_hz = tuning_in_name(path.name).centre_hz
    if not centre_hz or not named_hz or not centre_hz < _WRAP <= named_hz:
        return centre_hz, ()
    exact_hz = centre_hz + round((named_hz - centre_hz) / _WRAP) * _WRAP
    centre_hz = exact_hz if abs(exact_hz - named_hz) <= rate_hz else named_hz
    return centre_hz, (
        f"centre {format_hz(centre_hz)} from the file's name, since its header holds only 32 bits",
    )


def _start_time(auxi: bytes) -> datetime | None:
    """From SpectraVue's record, which starts with Windows's SYSTEMTIME."""
    with suppress(ValueError, struct.error):
        year, month, _, day, hour, minute, second, ms = struct.unpack_from("<8H", auxi)
        return stated_time(datetime(year, month, day, hour, minute, second, 1000 * ms, UTC))
    return None


def _centre_hz(auxi: bytes) -> float | None:
    """From SpectraVue's record, which most recorders copy, or SDR Console's XML in UTF-16."""
    text = auxi.replace(b"\0", b"")
    if b"<?xml" in text[:8] or b"<SDR" in text[:8]:
        found = re.search(rb'RadioCenterFreq="(\d+)"', text)
        return stated_hz(found[1].decode()) if found else None
    return stated_hz(int.from_bytes(auxi[32:36], "little"))
