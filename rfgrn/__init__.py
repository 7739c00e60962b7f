"""Radio modulation recognition with geometrically robust networks."""

from rfgrn.lazy import exports

__version__ = "0.1.0"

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
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
