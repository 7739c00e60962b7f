"""Writing a rerun's tables, figures and page."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from rfgrn import __version__
from rfgrn.paper.bench import Job
from rfgrn.paper.figures import figures
from rfgrn.paper.results import Finding
from rfgrn.report.csv_text import csv_text
from rfgrn.report.drawing import inline, picture_files, rendered
from rfgrn.report.output import write_files
from rfgrn.report.templates import TEMPLATES

_ESTIMATE = ("n", "value", "ci_low", "ci_high")


def write_findings(findings: Mapping[str, Finding], job: Job, *, command: str) -> Path:
    """Write ``report.html``, a CSV file for each table and ``figures/``, and return the page's path."""
    pictures = rendered(figures(findings))
    page = TEMPLATES.get_template("paper.html").render(
        findings=findings, images=inline(pictures), job=job, command=command, version=__version__
    )
    tables = {f"{name}.csv": csv_text(rows).encode() for name, rows in _tables(findings, job.scale.name)}
    write_files(job.folder, tables | picture_files(pictures) | {"report.html": page.encode()})
    return job.folder / "report.html"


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
