"""Data sets of frames or images, with their transforms and splits, and readers of captures and streams."""

from rfgrn.lazy import exports

_HOMES = {
    "Dataset": "rfgrn.data.dataset",
    "generate_dataset": "rfgrn.data.synthetic",
    "load_dataset": "rfgrn.data.load",
    "save_dataset": "rfgrn.data.load",
    "split": "rfgrn.data.splits",
    "usable": "rfgrn.data.screening",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
