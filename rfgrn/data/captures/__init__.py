"""Recordings from a receiver, opened lazily."""

from rfgrn.lazy import exports

_HOMES = {
    "Annotation": "rfgrn.data.captures.recording",
    "Recording": "rfgrn.data.captures.recording",
    "Segment": "rfgrn.data.captures.recording",
    "from_array": "rfgrn.data.captures.open",
    "open_recordings": "rfgrn.data.captures.open",
    "capture_files": "rfgrn.data.captures.folders",
    "is_capture": "rfgrn.data.captures.folders",
    "Found": "rfgrn.data.captures.annotate",
    "write_annotations": "rfgrn.data.captures.annotate",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
