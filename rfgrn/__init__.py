"""Radio modulation recognition with geometrically robust networks."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that importing the package loads neither torch nor Numba.
_HOMES = {
    "BNPMFA": "rfgrn.mixture.estimator",
    "Dataset": "rfgrn.data.dataset",
    "GRN": "rfgrn.grn.estimator",
    "InputError": "rfgrn.errors",
    "Rival": "rfgrn.rivals.rival",
    "Settings": "rfgrn.sweep.settings",
    "Workers": "rfgrn.workers",
    "export_onnx": "rfgrn.export.onnx_file",
    "generate_dataset": "rfgrn.data.synthetic",
    "load_dataset": "rfgrn.data.load",
    "load_model": "rfgrn.grn.estimator",
    "run_sweep": "rfgrn.sweep.run",
    "score_capture": "rfgrn.score.run",
    "score_recordings": "rfgrn.score.batch",
    "score_stream": "rfgrn.score.stream",
    "write_report": "rfgrn.report.sweep",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rfgrn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
