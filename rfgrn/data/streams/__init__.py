"""Samples as they arrive from a pipe or a receiver."""

from rfgrn.lazy import exports

_HOMES = {
    "Stream": "rfgrn.data.streams.open",
    "is_stream": "rfgrn.data.streams.open",
    "open_stream": "rfgrn.data.streams.open",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
