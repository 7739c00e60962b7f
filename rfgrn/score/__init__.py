"""Detecting and classifying the signals in captures."""

from rfgrn.lazy import exports

_HOMES = {
    "Candidate": "rfgrn.score.results",
    "Emitter": "rfgrn.score.results",
    "Result": "rfgrn.score.results",
    "Signal": "rfgrn.score.results",
    "score_capture": "rfgrn.score.run",
    "score_recordings": "rfgrn.score.batch",
    "score_stream": "rfgrn.score.stream",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
