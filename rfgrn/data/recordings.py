"""A data set of tuned frames from annotated SigMF recordings, or from one folder of captures a class."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfgrn.data.captures.folders import Listing, list_folder, passed_over
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.captures.recording import Annotation, Recording
from rfgrn.data.dataset import Dataset
from rfgrn.data.noise import padded
from rfgrn.data.reading import checks
from rfgrn.errors import InputError
from rfgrn.radio.box import Box
from rfgrn.radio.detection import SHORTEST, find_signals, measure_box
from rfgrn.radio.dsp import Samples
from rfgrn.radio.names import canonical_name
from rfgrn.radio.tuning import FRAME_LENGTH, OVERSAMPLING, cut_frames

MOST_TRANSMISSIONS = 32  # of one class in one recording
_WEAKEST_DB = 0.0  # anything weaker is as likely a wrong label as a signal
_KIN_POWER_DB = 10.0  # under the leader's
_KIN_BANDWIDTH = 2.5  # times the leader's, either way
_KIN_OFFSET = 3.0  # in the leader's bandwidths
_KIN_HOPPING = 1.3  # a bandwidth this near the leader's is kin at any offset

_FRAMES_A_RECORDING = 48  # of one class, at most
_MOST_FRAMES = 16_384  # 512 MiB; with more recordings, each gives fewer
_STRETCHES = 5  # that a class's only recording is cut into
_NAMED = 3  # files in a note


# The labelled transmissions in a user's recordings: marked by annotations, or by a class's folder.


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


class _Frame(NamedTuple):
    iq: np.ndarray
    label: str
    snr_db: float
    recording: int


class _Files:
    """The captures under a path, opened one at a time, with a record of those that are left out."""

    def __init__(self, path: Path, format: str | None, rate_hz: float | None) -> None:
        self.root, self._format, self._rate_hz = path, format, rate_hz
        self.listing = list_folder(path) if path.is_dir() else Listing([path], [], [])
        self.unreadable: dict[Path, str] = {}
        self.left_out: dict[str, list[str]] = defaultdict(list)

    def __iter__(self) -> Iterator[tuple[Path, Recording]]:
        for path in self.listing.tried:
            try:
                recordings = open_recordings(path, format=self._format, rate_hz=self._rate_hz)
            except InputError as error:
                self.unreadable[path] = str(error)
                continue
            yield from ((path, recording) for recording in recordings)

    def folder_label(self, path: Path) -> str | None:
        """The name of the file's class folder. Captures with no folders among them are one class."""
        if not self.root.is_dir():
            return None
        if path.parent != self.root:
            return path.relative_to(self.root).parts[0]
        is_flat = all(other.parent == self.root for other in self.listing.captures)
        return self.root.resolve().name if is_flat else None

    def notes(self) -> list[str]:
        notes = [f"Left out {error}." for error in list(self.unreadable.values())[:_NAMED]]
        if len(self.unreadable) > _NAMED:
            notes.append(f"Left out {len(self.unreadable) - _NAMED:,} more files that could not be read.")
        for cause, names in self.left_out.items():
            listed = ", ".join(names[:_NAMED]) + (", ..." if len(names) > _NAMED else "")
            notes.append(f"Left out {len(names):,} recording(s) with {cause}: {listed}.")
        if self.listing.others:
            notes.append(f"{passed_over(self.root, self.listing.others)}.")
        return notes


def read(path: Path, *, format: str | None, rate_hz: float | None) -> Dataset:
    """Frames of the labelled signals under `path`, with one group for each recording.

    If half of the recordings or more have labelled annotations, those are the labels. Otherwise the
    folders' names are.
    """
    files = _Files(path, format, rate_hz)
    if not files.listing.captures:
        raise InputError("is a folder with neither captures nor a known data set; give the data file in it")
    marked = [len(marked_classes(recording)) for _, recording in files]
    by_annotation = any(marked) and 2 * sum(map(bool, marked)) >= len(marked)
    most = int(np.clip(_MOST_FRAMES // max(sum(marked), len(marked), 1), 1, _FRAMES_A_RECORDING))
    frames = list(_harvest(files, by_annotation, most))
    if not frames:
        cause = next(iter(files.unreadable.values()), None) or (
            f"there is {' or '.join(files.left_out)}; "
            "annotate the signals, or give one folder of captures a class"
        )
        raise InputError(f"has no labelled signal to learn from: {cause}")

    x = checks.empty_frames(len(frames), FRAME_LENGTH)
    for row, frame in enumerate(frames):
        x[row] = padded(frame.iq, FRAME_LENGTH)
    names, indices = np.unique([frame.label for frame in frames], return_inverse=True)
    y, classes = checks.named_classes(indices, names.tolist())
    recordings = np.array([frame.recording for frame in frames])
    groups, lonely = _groups(y, recordings)
    source = "their annotations" if by_annotation else "their folders"
    notes = [f"The classes are named by {source}.", *files.notes()]
    return Dataset(
        x, y, classes, groups=groups, tuned=True, own_snr_db=np.array([frame.snr_db for frame in frames]),
        description=f"Tuned signals from {len(np.unique(recordings)):,} recording(s), labelled by {source}",
        notes=(*notes, *_lonely_note(np.take(classes, lonely))),
    )  # fmt: skip


def _harvest(files: _Files, by_annotation: bool, most: int) -> Iterator[_Frame]:
    """Up to `most` frames of each class in each recording."""
    spellings: dict[str, str] = {}
    for number, (path, recording) in enumerate(files):
        label = None if by_annotation else files.folder_label(path)
        if not (marked_classes(recording) if by_annotation else label):
            files.left_out["no label"].append(recording.name)
            continue
        by_class = defaultdict(list)
        for found in prominent(recording, label) if label else annotated(recording):
            name = canonical_name(found.label)
            by_class[spellings.setdefault(checks.folded(name), name)].append(found)
        if not by_class:
            files.left_out["no signal above the noise"].append(recording.name)
        for name, transmissions in by_class.items():
            chosen = spread(transmissions, most)
            for found in chosen:
                for iq in _cut(found, most // len(chosen)):
                    yield _Frame(iq.copy(), name, found.box.snr_db, number)


def _cut(found: Transmission, most: int) -> list[np.ndarray]:
    """No more frames than fit side by side, so that none shares samples with another."""
    whole = int((found.box.stop - found.box.start) * OVERSAMPLING * found.box.bandwidth / FRAME_LENGTH)
    return cut_frames(found.samples, found.box, length=FRAME_LENGTH, most=int(np.clip(whole, 1, most)))


def _groups(y: np.ndarray, recordings: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The recordings, except that a class with only one has it cut into stretches; and those classes."""
    groups = recordings.copy()
    lonely = [label for label in np.unique(y) if len(np.unique(recordings[y == label])) == 1]
    for label in lonely:
        count = np.count_nonzero(y == label)
        groups[y == label] = groups.max() + 1 + np.arange(count) * _STRETCHES // count
    return groups, lonely


def _lonely_note(classes: np.ndarray) -> list[str]:
    note = (
        f"There is only one recording of {', '.join(classes)}, so it is split by time. A test on the same "
        "transmitter, channel and receiver flatters a model; add a second recording."
    )
    return [note] if len(classes) else []
