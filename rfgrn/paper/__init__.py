"""The GRN paper's experiments, rerun. Start at `run.py`."""

from importlib import import_module
from typing import Any

# Resolved on first use, since the command line reads the scales without torch.
_HOMES = {
    "EXPERIMENTS": "rfgrn.paper.scales",
    "Finding": "rfgrn.paper.results",
    "Rerun": "rfgrn.paper.experiment",
    "SCALES": "rfgrn.paper.scales",
    "Scale": "rfgrn.paper.scales",
    "rerun": "rfgrn.paper.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
