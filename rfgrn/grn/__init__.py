"""The geometrically robust network: soft labels, training, the MAP head and the model file."""

from rfgrn.lazy import exports

_HOMES = {
    "GRN": "rfgrn.grn.estimator",
    "load_model": "rfgrn.grn.estimator",
    "IMAGE_RECIPES": "rfgrn.grn.recipe",
    "RECIPES": "rfgrn.grn.recipe",
    "Recipe": "rfgrn.grn.recipe",
    "Model": "rfgrn.grn.model",
    "Classifier": "rfgrn.grn.classifier",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
