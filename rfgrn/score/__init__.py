"""Detecting and classifying the signals in captures."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that a module of this package loads only what it needs.
_HOMES = {
    "Candidate": "rfgrn.score.results",
    "Result": "rfgrn.score.results",
    "Signal": "rfgrn.score.results",
    "score_capture": "rfgrn.score.run",
    "score_recordings": "rfgrn.score.batch",
    "score_stream": "rfgrn.score.stream",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
