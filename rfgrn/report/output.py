"""Writing a sweep's report."""

import os
from base64 import b64encode
from pathlib import Path

from rfgrn import __version__
from rfgrn.files import atomic_write
from rfgrn.report.figures import OPTIONAL_FIGURE, Picture, paper_attack, pictures
from rfgrn.report.tables import csv_files
from rfgrn.report.templates import TEMPLATES
from rfgrn.report.verdict import verdict
from rfgrn.sweep.alarms import alarms
from rfgrn.sweep.results import SweepResult
from rfgrn.sweep.settings import ATTACKS, NOISE, WORST
from rfgrn.sweep.statistics import accuracy, calibration_error


def write_report(result: SweepResult, folder: str | os.PathLike[str], *, command: str = "") -> Path:
    """Write ``report.html``, the CSV files and ``figures/`` into `folder`, and return the page's path.

    `command` is shown as the way to repeat the sweep.
    """
    folder, figures = Path(folder).expanduser(), pictures(result)
    files = {name: text.encode() for name, text in csv_files(result).items()}
    for name, picture in figures.items():
        files |= {f"figures/{name}.png": picture.png, f"figures/{name}.svg": picture.svg}
    files["report.html"] = _page(
        result, figures, command
    ).encode()  # last, so that it marks a finished report
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    for path in (folder / "figures").iterdir():
        if OPTIONAL_FIGURE.fullmatch(path.name) and path.stem not in figures:
            path.unlink()  # an earlier report's, which would pass for this one's
    return folder / "report.html"


def _page(result: SweepResult, figures: dict[str, Picture], command: str) -> str:
    return TEMPLATES.get_template("sweep.html").render(
        result=result,
        settings=result.settings,
        command=command,
        version=__version__,
        verdict=verdict(result),
        alarms=[(model.name, sign) for model in result.models for sign in alarms(result, model)],
        images={name: b64encode(picture.svg).decode() for name, picture in figures.items()},
        paper_attack=paper_attack(result),
        accuracy=accuracy,
        calibration_error=calibration_error,
        ATTACKS=ATTACKS,
        NOISE=NOISE,
        WORST=WORST,
    )
