"""Writing a sweep's report."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from rfgrn import __version__
from rfgrn.files import write_files
from rfgrn.report.drawing import Picture, inline, picture_files
from rfgrn.report.figures import OPTIONAL_FIGURE, paper_attack, pictures
from rfgrn.report.readable import printable
from rfgrn.report.tables import csv_files
from rfgrn.report.templates import TEMPLATES
from rfgrn.report.verdict import verdict
from rfgrn.sweep.alarms import alarms
from rfgrn.sweep.results import SweepResult
from rfgrn.sweep.settings import NOISE, WORST
from rfgrn.sweep.statistics import accuracy, calibration_error


def write_report(result: SweepResult, folder: str | os.PathLike[str], *, command: str = "") -> Path:
    """Write ``report.html``, the CSV files and ``figures/`` into `folder`, and return the page's path.

    `command` is shown as the way to repeat the sweep.
    """
    result = _legible(result)
    folder, figures = Path(folder).expanduser(), pictures(result)
    tables = {name: text.encode() for name, text in csv_files(result).items()}
    page = _page(result, figures, printable(command)).encode()
    write_files(folder, tables | picture_files(figures) | {"report.html": page})
    for path in (folder / "figures").iterdir():
        if OPTIONAL_FIGURE.fullmatch(path.name) and path.stem not in figures:
            path.unlink()  # an earlier report's, which would pass for this one's
    return folder / "report.html"


def _legible(result: SweepResult) -> SweepResult:
    """A name may hold control codes, or a file name's undecodable bytes, which no font or XML takes."""

    def spelled(record: Any) -> Any:
        texts: dict[str, object] = {}
        for field in fields(record):
            if field.type is str:
                texts[field.name] = printable(getattr(record, field.name))
            elif field.type == tuple[str, ...]:
                texts[field.name] = tuple(map(printable, getattr(record, field.name)))
        return replace(record, **texts)

    return replace(spelled(result), models=tuple(map(spelled, result.models)))


def _page(result: SweepResult, figures: dict[str, Picture], command: str) -> str:
    return TEMPLATES.get_template("sweep.html").render(
        result=result,
        settings=result.settings,
        command=command,
        version=__version__,
        verdict=verdict(result),
        alarms=[(model.name, sign) for model in result.models for sign in alarms(result, model)],
        images=inline(figures),
        paper_attack=paper_attack(result),
        accuracy=accuracy,
        calibration_error=calibration_error,
        budgets=result.budgets,
        NOISE=NOISE,
        WORST=WORST,
    )
