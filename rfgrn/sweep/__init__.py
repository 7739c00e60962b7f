"""Evaluation of models: accuracy against SNR, clean and under attack. Start at `run.py`."""

from importlib import import_module
from typing import Any

# Resolved on first use, since the command line reads the settings without torch.
_HOMES = {
    "ATTACKS": "rfgrn.sweep.settings",
    "Estimate": "rfgrn.sweep.statistics",
    "ModelResult": "rfgrn.sweep.results",
    "Outcome": "rfgrn.sweep.results",
    "Settings": "rfgrn.sweep.settings",
    "SweepResult": "rfgrn.sweep.results",
    "run_sweep": "rfgrn.sweep.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
