"""From the stretches of bytes that a file's headers describe to its segments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import ByteRuns, FileRows, Source, StoredSamples
from rfgrn.errors import InputError

MAX_SEGMENTS = 100_000
MAX_CHANNELS = 256  # they alternate, so reading one reads them all


@dataclass(frozen=True, slots=True)
class Stretch:
    """Samples between two headers. `after_gap` says that time is missing before them."""

    offset: int
    n_bytes: int
    centre_hz: float | None = None
    after_gap: bool = False
    time: datetime | None = None


def join_stretches(
    source: Source, stretches: Sequence[Stretch], sample_format: SampleFormat, channels: int = 1
) -> tuple[Segment, ...]:
    """A segment for each channel of each unbroken run of stretches at one tuning."""
    groups: list[list[Stretch]] = []
    for stretch in stretches:
        if not groups or stretch.after_gap or stretch.centre_hz != groups[-1][0].centre_hz:
            groups.append([])
        groups[-1].append(stretch)
    check_segments(len(groups), channels)
    row_bytes, width = channels * sample_format.sample_bytes, sample_format.n_components
    segments, first_sample = [], 0
    for group in groups:
        data = ByteRuns(source, ((part.offset, part.n_bytes - part.n_bytes % row_bytes) for part in group))
        for channel in range(channels if len(data) else 0):
            rows = FileRows(data, sample_format, width * channels, (width * channel, width * (channel + 1)))
            samples = StoredSamples(rows, sample_format)
            segments.append(Segment(samples, first_sample, channel, group[0].centre_hz, time=group[0].time))
        first_sample += len(data) // row_bytes
    return tuple(segments)


def gathered(recordings: Iterable[Recording]) -> list[Recording]:
    """The recordings of one file, which share its limit on segments."""
    found, count = [], 0
    for recording in recordings:
        check_segments(count := count + len(recording.segments))
        found.append(recording)
    return found


def check_segments(runs: int, channels: int = 1) -> None:
    """Refuse more channels or segments than the limits allow."""
    if channels > MAX_CHANNELS:
        raise InputError(f"has over {MAX_CHANNELS} channels, which is the limit; split the recording")
    if runs * channels > MAX_SEGMENTS:
        raise InputError(
            f"has over {MAX_SEGMENTS:,} segments (runs times channels), which is the limit; split it"
        )


def check_headers(count: int, limit: int) -> None:
    """Stop a walk through more headers than any real recording has."""
    if count > limit:
        raise InputError(f"has over {limit:,} headers, which is the limit; split the recording")
