"""The labelled transmissions in a user's recordings: marked by annotations, or by a class's folder."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rfgrn.data.captures.recording import Annotation, Recording
from rfgrn.radio.box import Box
from rfgrn.radio.detection import SHORTEST, find_signals, measure_box
from rfgrn.radio.samples import Samples

MOST_TRANSMISSIONS = 32  # of one class in one recording
_WEAKEST_DB = 0.0  # anything weaker is as likely a wrong label as a signal
_KIN_POWER_DB = 10.0  # under the leader's
_KIN_BANDWIDTH = 2.5  # times the leader's, either way
_KIN_OFFSET = 3.0  # in the leader's bandwidths
_KIN_HOPPING = 1.3  # a bandwidth this near the leader's is kin at any offset


class Transmission(NamedTuple):
    """A signal and its class."""

    label: str
    samples: Samples
    box: Box


def marked_classes(recording: Recording) -> dict[str, list[tuple[Samples, Annotation]]]:
    """The annotations that name a class and are long enough to measure, by label."""
    marks = defaultdict(list)
    for segment in recording.segments:
        for mark in segment.annotations:
            if mark.label.strip().lower() not in ("", "unknown") and mark.stop - mark.start >= SHORTEST:
                marks[mark.label.strip()].append((segment.samples, mark))
    return marks


def annotated(recording: Recording) -> Iterator[Transmission]:
    """What the recording's annotations mark, measured; of many of a class, an even sample."""
    for label, marks in marked_classes(recording).items():
        for samples, mark in spread(marks, MOST_TRANSMISSIONS):
            box = measure_box(samples, mark.start, mark.stop, mark.band)
            if box.snr_db >= _WEAKEST_DB:
                yield Transmission(label, samples, box)


def prominent(recording: Recording, label: str) -> Iterator[Transmission]:
    """The signals that a recording was plainly made of: its strongest, and those like it."""
    found = [
        Transmission(label, segment.samples, box)
        for segment in recording.segments
        for box in find_signals(segment.samples)
        if box.snr_db >= _WEAKEST_DB
    ]
    if found:
        leader = max((transmission.box for transmission in found), key=_prominence_db)
        yield from spread([other for other in found if _alike(other.box, leader)], MOST_TRANSMISSIONS)


def spread(items: list, most: int) -> list:
    """Up to `most` of `items`, evenly spaced."""
    count = min(most, len(items))
    return [items[int((place + 0.5) * len(items) / count)] for place in range(count)]


def _power_db(box: Box) -> float:
    """Over the noise in the whole band, so that a spur does not count as strong for being narrow."""
    return box.snr_db + 10 * np.log10(box.bandwidth)


def _prominence_db(box: Box) -> float:
    """Halfway from power to energy, since a click may have the most of one and a spur of the other."""
    return _power_db(box) + 5 * np.log10(box.stop - box.start)


def _alike(box: Box, leader: Box) -> bool:
    ratio = max(box.bandwidth / leader.bandwidth, leader.bandwidth / box.bandwidth)
    near = abs(box.offset - leader.offset) <= _KIN_OFFSET * leader.bandwidth
    strong = _power_db(box) >= _power_db(leader) - _KIN_POWER_DB
    return strong and ratio <= (_KIN_BANDWIDTH if near else _KIN_HOPPING)
