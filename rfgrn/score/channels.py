"""Each channel of a recording as one run of samples."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rfgrn.data.captures.recording import Recording, Segment


class ChannelSamples:
    """`Samples` over the segments of one channel, each at its place in the recording."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = sorted(segments, key=lambda segment: segment.first_sample)
        self._starts = [segment.first_sample for segment in self._segments]

    def __len__(self) -> int:
        return self._starts[-1] + len(self._segments[-1].samples)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        start, stop, _ = span.indices(len(self))
        joined = np.zeros(max(stop - start, 0), np.complex64)
        first, last = max(bisect_right(self._starts, start) - 1, 0), bisect_right(self._starts, stop - 1)
        for segment in self._segments[first:last]:
            at = max(segment.first_sample, start)
            part = segment.samples[at - segment.first_sample : stop - segment.first_sample]
            joined[at - start : at - start + len(part)] = part
        return joined

    def segment_at(self, sample: int) -> Segment:
        """The one that holds this sample."""
        return self._segments[bisect_right(self._starts, sample) - 1]


def channels(recording: Recording) -> list[ChannelSamples]:
    """A run for each channel, in which a signal's `start_sample` is its index."""
    segments = defaultdict(list)
    for segment in recording.segments:
        segments[segment.channel].append(segment)
    return [ChannelSamples(segments[channel]) for channel in sorted(segments)]
