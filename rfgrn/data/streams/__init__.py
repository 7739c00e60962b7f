"""Samples as they arrive from a pipe or a receiver."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that a module of this package loads only what it needs.
_HOMES = {
    "Stream": "rfgrn.data.streams.open",
    "is_stream": "rfgrn.data.streams.open",
    "open_stream": "rfgrn.data.streams.open",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
