"""Finding every transmission in a capture, and measuring its box. `search.py` shows the steps in order."""

from rfgrn.radio.detection.search import MAX_SIGNALS, find_signals, measure_box

__all__ = ["MAX_SIGNALS", "find_signals", "measure_box"]
