"""Writing the tables, figures and page of the paper's experiments."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from rfgrn import __version__
from rfgrn.files import write_files
from rfgrn.paper.results import Finding
from rfgrn.paper.scales import EXPERIMENTS
from rfgrn.report.csv_text import csv_text
from rfgrn.report.drawing import inline, picture_files, rendered
from rfgrn.report.paper_figures import figures
from rfgrn.report.templates import TEMPLATES

_STAMP = "work/run.txt"
_FILES = ("{}.csv", "{}-curves.csv", "figures/{}.png", "figures/{}.svg")  # of an experiment
_ESTIMATE = ("n", "value", "ci_low", "ci_high")


def write_findings(
    findings: Mapping[str, Finding], folder: Path, *, scale: str, seed: int, key: str, command: str
) -> Path:
    """Write ``report.html``, a CSV file for each table and ``figures/``, and return the page's path.

    Tables and figures of a run with another `key` are removed, since they would pass for this one's.
    """
    stamp = folder / _STAMP
    is_anothers = stamp.exists() and stamp.read_text() != key
    pictures = rendered(figures(findings))
    page = TEMPLATES.get_template("paper.html").render(
        findings=findings, images=inline(pictures), scale=scale, seed=seed, command=command,
        version=__version__,
    )  # fmt: skip
    tables = {f"{name}.csv": csv_text(rows).encode() for name, rows in _tables(findings, scale)}
    files = tables | picture_files(pictures) | {"report.html": page.encode()}
    write_files(folder, {_STAMP: key.encode()} | files)
    if is_anothers:
        for file in {pattern.format(name) for name in EXPERIMENTS for pattern in _FILES} - set(files):
            (folder / file).unlink(missing_ok=True)
    return folder / "report.html"


def _tables(findings: Mapping[str, Finding], scale: str) -> Iterator[tuple[str, list[tuple]]]:
    for name, finding in findings.items():
        rows = [(scale, c.row, c.column, *c.estimate, c.paper, c.clean, c.ssim) for c in finding.cells]
        yield name, [("scale", "row", "column", *_ESTIMATE, "paper", "clean", "ssim"), *rows]
        if finding.curves:
            points = [
                (scale, curve.model, curve.attack, snr_db, *estimate)
                for curve in finding.curves
                for snr_db, estimate in zip(curve.snr_db, curve.estimates, strict=True)
            ]
            yield f"{name}-curves", [("scale", "model", "attack", "snr_db", *_ESTIMATE), *points]
