"""A sweep's figures."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rfgrn.sweep.results import ModelResult, Outcome, SweepResult
from rfgrn.sweep.settings import ATTACKS, NOISE, WORST
from rfgrn.sweep.statistics import Estimate, reliability

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255")  # colour-blind safe
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.markersize": 3.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "rfgrn",
    "text.parse_math": False,  # names are text, dollar signs and all
}
_WIDTH = 9.0  # inches
_MOST_LABELLED_CLASSES = 12  # past this, numbers no longer fit in a confusion matrix's cells
_MIN_BIN_FRAMES = 10
OPTIONAL_FIGURE = re.compile(r"(accuracy-snr|worst-case-snr|snr-psr-map|certified|confusion-\d+)\.(png|svg)")


class Picture(NamedTuple):
    """One figure in both formats."""

    png: bytes
    svg: bytes


def pictures(result: SweepResult) -> dict[str, Picture]:
    """Every figure that the result has data for, by file stem."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's SVG text takes the browser's fonts
        return {name: _picture(figure) for name, figure in _figures(result)}


def paper_attack(result: SweepResult) -> str:
    """The attack of the paper's curves or, if that was not run, the nearest that was."""
    return next(name for name in ("fgsm-surrogate", "fgsm", NOISE) if name in result.settings.attacks)


def _figures(result: SweepResult) -> Iterator[tuple[str, Figure]]:
    if len(result.levels) > 1:
        yield "accuracy-snr", _accuracy_snr(result)
        yield "worst-case-snr", _worst_case_snr(result)
        yield "snr-psr-map", _snr_psr_map(result)
    yield "accuracy-psr", _accuracy_psr(result)
    yield "calibration", _calibration(result)
    if result.settings.certify_frames:
        yield "certified", _certified(result)
    for number, model in enumerate(result.models, 1):
        yield f"confusion-{number}", _confusion(result, model)


def _accuracy_snr(result: SweepResult) -> Figure:
    figure, (axes,) = _panels(1, height=4.4)
    attack = paper_attack(result)
    for model, colour in zip(result.models, cycle(_COLOURS)):
        _against_snr(axes, result, model.outcome(), f"{model.name}, clean", colour)
        if attack != NOISE:
            _against_snr(
                axes, result, model.outcome(attack), f"{model.name}, {ATTACKS[attack]}", colour, "s--"
            )
        _against_snr(axes, result, model.outcome(NOISE), f"{model.name}, noise of equal power", colour, ":")
    _legend(figure, axes, columns=min(len(result.models), 3))
    return figure


def _worst_case_snr(result: SweepResult) -> Figure:
    figure, panels = _model_panels(result)
    psr_db = result.settings.headline_psr_db
    for axes, model in zip(panels, result.models, strict=True):
        _against_snr(axes, result, model.outcome(), "clean", _COLOURS[0])
        for name in (NOISE, "fgsm-surrogate", "fgsm", WORST):
            if name in (*result.settings.attacks, WORST):
                _against_snr(axes, result, model.outcome(name, psr_db), *_attack_style(name))
    _legend(figure, panels[0], columns=5)
    return figure


def _accuracy_psr(result: SweepResult) -> Figure:
    figure, panels = _model_panels(result)
    budgets, (_, frames) = result.settings.psr_db, result.strongest
    for axes, model in zip(panels, result.models, strict=True):
        for name in (*result.settings.attacks, WORST):
            estimates = [model.outcome(name, psr_db).accuracy(frames) for psr_db in budgets]
            _curve(axes, budgets, estimates, *_attack_style(name), band=name == WORST)
        axes.set(xlabel="PSR (dB)", xticks=budgets[:: 1 + len(budgets) // 10])
    _legend(figure, panels[0], columns=5)
    return figure


def _snr_psr_map(result: SweepResult) -> Figure:
    figure, panels = _model_panels(result, height=2.6)
    budgets, snrs = result.settings.psr_db, list(result.levels)
    for axes, model in zip(panels, result.models, strict=True):
        outcomes = [model.outcome(), *(model.outcome(WORST, psr_db) for psr_db in budgets)]
        cells = [
            [outcome.accuracy(frames).value for frames in result.levels.values()] for outcome in outcomes
        ]
        image = axes.imshow(cells, vmin=0, vmax=1, aspect="auto", origin="lower", interpolation="none")
        every = 1 + len(snrs) // 11
        axes.set_xticks(range(0, len(snrs), every), [f"{snr:g}" for snr in snrs[::every]])
        axes.set_yticks(range(len(outcomes)), ["clean", *(f"{psr_db:g}" for psr_db in budgets)])
        axes.set(xlabel="SNR (dB)", ylabel="PSR (dB)")
    figure.colorbar(image, ax=panels, label="Worst-case accuracy")
    return figure


def _calibration(result: SweepResult) -> Figure:
    figure, panels = _model_panels(result)
    for axes, model in zip(panels, result.models, strict=True):
        axes.axline((0, 0), slope=1, color="#999999", linewidth=0.8)
        for (band, frames), colour in zip(result.bands.items(), _COLOURS, strict=False):
            counts, claimed, achieved = reliability(model.confidence[frames], model.outcome().correct[frames])
            shown = counts >= min(_MIN_BIN_FRAMES, counts.max())
            axes.plot(claimed[shown], achieved[shown], "o-", color=colour, label=band, linewidth=1)
        _accuracy_axes(axes, xlabel="Confidence", xlim=(0, 1.02))
    _legend(figure, panels[0], columns=4)
    return figure


def _certified(result: SweepResult) -> Figure:
    figure, (axes,) = _panels(1, height=3.2)
    top = max(result.settings.psr_db[-1], *(model.certified_psr_db.max() + 1 for model in result.models))
    psr_db = np.linspace(min(result.settings.psr_db[0], top - 25), top, 300)
    for model, colour in zip(result.models, cycle(_COLOURS)):
        axes.plot(
            psr_db, (model.certified_psr_db > psr_db[:, None]).mean(1), color=colour, label=f" {model.name}"
        )
    _accuracy_axes(axes, xlabel="PSR (dB)", ylabel="Certified accuracy")
    _legend(figure, axes, columns=min(len(result.models), 3))
    return figure


def _confusion(result: SweepResult, model: ModelResult) -> Figure:
    figure, panels = _panels(len(result.bands), height=4.0 if len(result.bands) > 1 else 6.0)
    size = min(8.0, 150 / max(len(model.classes), len(result.classes)))
    for axes, (band, frames) in zip(panels, result.bands.items(), strict=True):
        counts = result.confusion(model, frames)
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        axes.imshow(shares, vmin=0, vmax=1, cmap="Blues", interpolation="none", aspect="auto")
        axes.set_xticks(range(len(model.classes)), _short(model.classes), rotation=90, size=size)
        axes.set_yticks(range(len(result.classes)), _short(result.classes), size=size)
        axes.set(title=f"{model.name}, {band}", xlabel="Answer", ylabel="Truth")
        for row, column in np.argwhere(shares >= 0.02) if max(shares.shape) <= _MOST_LABELLED_CLASSES else ():
            share = shares[row, column]
            ink = "white" if share > 0.55 else "#222222"
            axes.text(
                column,
                row,
                f"{100 * share:.0f}",
                ha="center",
                va="center",
                size=7,
                color=ink,
                in_layout=False,
            )
    return figure


def _short(names: Iterable[str]) -> list[str]:
    return [name if len(name) <= 16 else f"{name[:8]}…{name[-7:]}" for name in names]


def _attack_style(name: str) -> tuple[str, str, str]:
    """Label, colour and line."""
    if name == WORST:
        return "worst case", "#000000", "o-"
    if name == NOISE:
        return ATTACKS[name], "#777777", ":"
    return ATTACKS[name], _COLOURS[list(ATTACKS).index(name) % len(_COLOURS)], ".--"


def _against_snr(
    axes: Axes, result: SweepResult, outcome: Outcome, label: str, colour: str, line: str = "o-"
) -> None:
    estimates = [outcome.accuracy(frames) for frames in result.levels.values()]
    _curve(axes, list(result.levels), estimates, label, colour, line, band=outcome.attack != NOISE)
    axes.set_xlabel("SNR (dB)")


def _curve(
    axes: Axes,
    x: Sequence[float],
    estimates: Iterable[Estimate],
    label: str,
    colour: str,
    line: str,
    *,
    band: bool,
) -> None:
    _, value, low, high = zip(*estimates, strict=True)
    # The space keeps a name that starts with an underscore in the legend.
    axes.plot(x, value, line, color=colour, label=f" {label}", linewidth=1.3)
    if band:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    _accuracy_axes(axes)


def _accuracy_axes(axes: Axes, **properties: Any) -> None:
    axes.set(**{"ylim": (-0.02, 1.02), "ylabel": "Accuracy", "axisbelow": True} | properties)
    axes.grid(True)


def _legend(figure: Figure, axes: Axes, *, columns: int) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns)


def _panels(count: int, *, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = -(-count // columns)
    figure = Figure((_WIDTH, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _model_panels(result: SweepResult, *, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    figure, panels = _panels(len(result.models), height=height)
    for axes, model in zip(panels, result.models, strict=True):
        axes.set_title(model.name)
    return figure, panels


def _picture(figure: Figure) -> Picture:
    png, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    figure.set_layout_engine("none")  # it is laid out now, and doing that again would double the time
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return Picture(png.getvalue(), svg.getvalue())
