"""A sweep's numbers as CSV."""

from collections.abc import Iterable, Iterator

import numpy as np

from rfgrn.report.csv_text import csv_text
from rfgrn.sweep.results import SweepResult
from rfgrn.sweep.statistics import Estimate, accuracy, calibration_error

Row = dict[str, object]


def csv_files(result: SweepResult) -> dict[str, str]:
    """File names and their text."""
    tables = {"results": _results, "classes": _classes, "calibration": _calibration, "certified": _certified}
    return {f"{name}.csv": _text(rows(result)) for name, rows in tables.items()}


def _results(result: SweepResult) -> Iterator[Row]:
    for model in result.models:
        for outcome in model.outcomes:
            for snr_db, frames in result.levels.items():
                row: Row = {"model": model.name, "attack": outcome.attack, "psr_db": None, "snr_db": snr_db}
                row |= _columns(outcome.accuracy(frames)) | {"eps": outcome.eps}
                row[result.budgets.column] = outcome.budget
                if result.budgets.similarity is not None:
                    row["ssim"] = outcome.mean_ssim(frames)
                yield row


def _classes(result: SweepResult) -> Iterator[Row]:
    for model in result.models:
        for snr_db, frames in result.levels.items():
            for name, estimate in result.by_class(model, frames).items():
                yield {"model": model.name, "class": name, "snr_db": snr_db, **_columns(estimate)}


def _calibration(result: SweepResult) -> Iterator[Row]:
    for model in result.models:
        for band, frames in result.bands.items():
            confidence, correct = model.confidence[frames], model.outcome().correct[frames]
            yield {
                "model": model.name,
                "snr_band": band,
                **_columns(accuracy(correct)),
                "confidence": float(confidence.mean()),
                "calibration_error": calibration_error(confidence, correct),
            }


def _certified(result: SweepResult) -> Iterator[Row]:
    for model in result.models:
        for psr_db in (-np.inf, *result.settings.psr_db) if len(model.certified_psr_db) else ():
            row = {"model": model.name, "snr_band": result.strongest[0], "psr_db": psr_db}
            yield row | _columns(accuracy(model.certified_psr_db > psr_db))


def _columns(estimate: Estimate) -> Row:
    return dict(zip(("n", "accuracy", "ci_low", "ci_high"), estimate, strict=True))


def _text(table: Iterable[Row]) -> str:
    rows = list(table)
    return csv_text([list(rows[0]), *(list(row.values()) for row in rows)] if rows else [])
