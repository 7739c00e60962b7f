"""Data sets of frames or images, with their transforms and splits, and readers of captures and streams."""

from importlib import import_module
from typing import Any

# Resolved on first use, since the command line starts without NumPy.
_HOMES = {
    "Dataset": "rfgrn.data.dataset",
    "generate_dataset": "rfgrn.data.synthetic",
    "load_dataset": "rfgrn.data.load",
    "save_dataset": "rfgrn.data.load",
    "split": "rfgrn.data.splits",
    "usable": "rfgrn.data.screening",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
