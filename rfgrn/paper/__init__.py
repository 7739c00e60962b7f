"""The GRN paper's experiments, rerun. Start at `run.py`."""

from rfgrn.lazy import exports

_HOMES = {
    "EXPERIMENTS": "rfgrn.paper.scales",
    "Finding": "rfgrn.paper.results",
    "Rerun": "rfgrn.paper.experiment",
    "SCALES": "rfgrn.paper.scales",
    "Scale": "rfgrn.paper.scales",
    "rerun": "rfgrn.paper.run",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
