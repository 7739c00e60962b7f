"""The geometrically robust network: soft labels, training, the MAP head and the model file."""

from importlib import import_module
from typing import Any

# Resolved on first use, since the command line reads the recipes without torch.
_HOMES = {
    "GRN": "rfgrn.grn.estimator",
    "load_model": "rfgrn.grn.estimator",
    "IMAGE_RECIPES": "rfgrn.grn.recipe",
    "RECIPES": "rfgrn.grn.recipe",
    "Recipe": "rfgrn.grn.recipe",
    "Model": "rfgrn.grn.model",
    "Classifier": "rfgrn.grn.classifier",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
