"""Recordings from a receiver, opened lazily."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that a module of this package loads only what it needs.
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
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
