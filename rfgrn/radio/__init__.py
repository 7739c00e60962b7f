"""Signal processing on arrays: synthesis, detection, tuning and synchronisation."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that a module of this package loads only what it needs.
_HOMES = {
    "MODULATIONS": "rfgrn.radio.synthesis.modulators",
    "Box": "rfgrn.radio.box",
    "Link": "rfgrn.radio.link",
    "Scene": "rfgrn.radio.scenes",
    "Source": "rfgrn.radio.scenes",
    "canonical_name": "rfgrn.radio.names",
    "family": "rfgrn.radio.names",
    "find_signals": "rfgrn.radio.detection",
    "generate_scene": "rfgrn.radio.scenes",
    "raised_cosine": "rfgrn.radio.synthesis.pulses",
    "root_raised_cosine": "rfgrn.radio.synthesis.pulses",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rfgrn.radio' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
