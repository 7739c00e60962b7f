"""What a rerun found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfgrn.sweep.statistics import Estimate


class Cell(NamedTuple):
    """One figure in a table."""

    row: str
    column: str
    estimate: Estimate
    paper: float | None = None  # the paper's figure, if it gives one
    clean: float | None = None  # the accuracy on the same examples without the attack
    ssim: float | None = None  # the mean, between those and the attacked ones


class Distances(NamedTuple):
    """Figure 3: one image's squared Mahalanobis distance to each cluster of each class."""

    classes: list[str]
    truth: str
    clean: list[np.ndarray]
    attacked: list[np.ndarray]


class Curve(NamedTuple):
    """One line of figure 4a."""

    model: str
    attack: str
    snr_db: list[float]
    estimates: list[Estimate]


@dataclass(frozen=True)
class Finding:
    """One experiment: its table, how and at what scale it was measured, and the data of its figure."""

    title: str
    notes: list[str]
    cells: list[Cell]
    distances: Distances | None = None
    curves: list[Curve] | None = None

    @property
    def columns(self) -> list[str]:
        """The table's columns, in order."""
        return list(dict.fromkeys(cell.column for cell in self.cells))

    @property
    def rows(self) -> dict[str, dict[str, Cell]]:
        """The cells by row, then by column."""
        rows: dict[str, dict[str, Cell]] = {}
        for cell in self.cells:
            rows.setdefault(cell.row, {})[cell.column] = cell
        return rows
