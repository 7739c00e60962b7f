"""Blind synchronisation of a batch of frames, in torch: timing recovery, equaliser and carrier recovery."""

from rfgrn.radio.sync.baseband import Baseband, to_baseband
from rfgrn.radio.sync.symbols import Symbols, equalise, recover_carrier
from rfgrn.radio.sync.timing import SymbolTiming, fsk_timing_signals, linear_timing_signals, recover_timing

__all__ = [
    "Baseband",
    "SymbolTiming",
    "Symbols",
    "equalise",
    "fsk_timing_signals",
    "linear_timing_signals",
    "recover_carrier",
    "recover_timing",
    "to_baseband",
]
