"""The paper's figures, from our findings."""

from collections.abc import Iterator, Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rfgrn.paper.results import Curve, Distances, Finding
from rfgrn.report.drawing import COLOURS, WIDTH, curve, legend, panels

_COLUMNS, _MOST_PANELS = 5, 10


def figures(findings: Mapping[str, Finding]) -> Iterator[tuple[str, Figure]]:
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
