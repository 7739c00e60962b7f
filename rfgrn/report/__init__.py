"""The results of a sweep, of scoring and of the paper's experiments, as figures, tables and pages."""

from importlib import import_module
from typing import Any

# Resolved on first use, since the command line formats text without Matplotlib.
_HOMES = {
    "verdict": "rfgrn.report.sweep",
    "write_findings": "rfgrn.report.paper",
    "write_report": "rfgrn.report.sweep",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
