"""Writing a rerun's tables, figures and page."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from rfgrn import __version__
from rfgrn.data.dataset import Dataset
from rfgrn.files import write_files
from rfgrn.grn.checkpoint import Checkpoint
from rfgrn.paper.bench import Job, identity
from rfgrn.paper.figures import figures
from rfgrn.paper.results import Finding
from rfgrn.paper.scales import EXPERIMENTS
from rfgrn.report.csv_text import csv_text
from rfgrn.report.drawing import inline, picture_files, rendered
from rfgrn.report.templates import TEMPLATES

_STAMP = "work/run.txt"
_FILES = ("{}.csv", "{}-curves.csv", "figures/{}.png", "figures/{}.svg")  # of an experiment
_ESTIMATE = ("n", "value", "ci_low", "ci_high")


def run_key(job: Job, sets: Iterable[Dataset]) -> str:
    """A hash of what the findings depend on."""
    arrays = (array for data in sets for array in identity(data))
    return Checkpoint(None, (job.scale, job.seed), *arrays).key


def write_findings(findings: Mapping[str, Finding], job: Job, *, key: str, command: str) -> Path:
    """Write ``report.html``, a CSV file for each table and ``figures/``, and return the page's path.

    Tables and figures of a run with another `run_key` are removed, since they would pass for this one's.
    """
    stamp = job.folder / _STAMP
    is_anothers = stamp.exists() and stamp.read_text() != key
    pictures = rendered(figures(findings))
    page = TEMPLATES.get_template("paper.html").render(
        findings=findings, images=inline(pictures), job=job, command=command, version=__version__
    )
    tables = {f"{name}.csv": csv_text(rows).encode() for name, rows in _tables(findings, job.scale.name)}
    files = tables | picture_files(pictures) | {"report.html": page.encode()}
    write_files(job.folder, {_STAMP: key.encode()} | files)
    if is_anothers:
        for file in {pattern.format(name) for name in EXPERIMENTS for pattern in _FILES} - set(files):
            (job.folder / file).unlink(missing_ok=True)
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
