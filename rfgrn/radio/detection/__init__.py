"""Finding every transmission in a capture, and measuring its box. `block.py` shows the steps in order."""

from rfgrn.radio.detection.block import SHORTEST, Findings
from rfgrn.radio.detection.search import Search, find_signals, measure_box

__all__ = ["SHORTEST", "Findings", "Search", "find_signals", "measure_box"]
