"""The results of a sweep, of scoring and of the paper's experiments, as figures, tables and pages."""

from rfgrn.lazy import exports

_HOMES = {
    "verdict": "rfgrn.report.sweep",
    "write_findings": "rfgrn.report.paper",
    "write_report": "rfgrn.report.sweep",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
