"""Writing the tables, figures and page of the paper's experiments."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rfgrn import __version__
from rfgrn.files import write_files
from rfgrn.paper.results import Curve, Distances, Finding
from rfgrn.paper.scales import EXPERIMENTS
from rfgrn.report.drawing import COLOURS, WIDTH, curve, inline, legend, panels, picture_files, rendered
from rfgrn.report.templates import TEMPLATES
from rfgrn.report.text import csv_text

_COLUMNS, _MOST_PANELS = 5, 10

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
    pictures = rendered(_figures(findings))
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


def _figures(findings: Mapping[str, Finding]) -> Iterator[tuple[str, Figure]]:
    """The figure of each finding that has one."""
    for name, finding in findings.items():
        if finding.distances:
            yield name, _distances(finding.distances)
        if finding.curves:
            yield name, _curves(finding.curves)


def _distances(found: Distances) -> Figure:
    figure = Figure((WIDTH, 4.4), layout="constrained")
    grid = figure.subplots(_MOST_PANELS // _COLUMNS, _COLUMNS, sharey=True).ravel()
    for axes, name, clean, attacked in zip(grid, found.classes, found.clean, found.attacked, strict=False):
        clusters = range(1, len(clean) + 1)
        axes.plot(clusters, -clean, "o-", color=COLOURS[0], markersize=6, label=f"clean {found.truth}")
        axes.plot(clusters, -attacked, "x--", color=COLOURS[4], markersize=5, label="under Carlini-Wagner")
        axes.set(title=name, xlabel="Cluster", xlim=(0.5, len(clean) + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    figure.supylabel("Negative squared Mahalanobis distance", size=9)
    legend(figure, grid[0], columns=2)
    return figure


def _curves(curves: list[Curve]) -> Figure:
    figure, (axes,) = panels(1, height=4.4)
    colours = dict(zip(dict.fromkeys(line.model for line in curves), COLOURS, strict=False))
    for line in curves:
        style = "o-" if line.attack == curves[0].attack else "s--"
        label = f"{line.model}: {line.attack}"
        curve(axes, line.snr_db, line.estimates, label, colours[line.model], style, band=True)
    axes.set_xlabel("SNR (dB)")
    legend(figure, axes, columns=2)
    return figure
