"""What a sweep found, frame by frame, and the usual summaries of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfgrn.grn.model import Origin
from rfgrn.sweep.settings import CLEAN, Settings
from rfgrn.sweep.statistics import Estimate, accuracy, paired_difference

_BANDS = {
    "below -10 dB": (-np.inf, -10),
    "-10 to 0 dB": (-10, 0),
    "0 to 10 dB": (0, 10),
    "from 10 dB": (10, np.inf),
}
ALL = "all frames"


def snr_bands(snr_db: np.ndarray) -> dict[str, np.ndarray]:
    """A mask for each occupied band, weakest first; a band includes its lower edge. NaN is no SNR."""
    masks = {name: (low <= snr_db) & (snr_db < high) for name, (low, high) in _BANDS.items()}
    return {name: mask for name, mask in masks.items() if mask.any()} or {ALL: np.ones(len(snr_db), bool)}


@dataclass(frozen=True, eq=False)
class Outcome:
    """Which frames one model got right under one attack at one budget.

    Attributes
    ----------
    psr_db : float or None
        None for clean frames. With `eps`, the PSR that it comes to.
    rows : ndarray
        The test frames that were tried, ascending.
    correct : ndarray of bool, shaped like `rows`
    """

    attack: str
    psr_db: float | None
    rows: np.ndarray
    correct: np.ndarray
    eps: float | None = None

    def at(self, rows: np.ndarray) -> np.ndarray:
        """`correct` for some of the frames that were tried."""
        return self.correct[np.searchsorted(self.rows, rows)]

    def accuracy(self, frames: np.ndarray) -> Estimate:
        """Over those tried among `frames`, a mask of all test frames."""
        return accuracy(self.correct[frames[self.rows]])

    def lead_over(self, other: "Outcome", frames: np.ndarray) -> Estimate:
        """The paired difference in accuracy, over those that both tried among `frames`."""
        rows = np.intersect1d(self.rows[frames[self.rows]], other.rows)
        return paired_difference(self.at(rows), other.at(rows))


@dataclass(frozen=True, eq=False)
class ModelResult:
    """One model's part of a sweep.

    Attributes
    ----------
    predicted, confidence : ndarray of shape (n_test,)
        The most probable class of each clean frame, as an index into `classes`, and its probability.
    unbounded : Outcome
        PGD with more power than the frame has, which a sound evaluation takes to zero.
    certified_psr_db : ndarray
        For a sample of the strongest band: the PSR up to which the smoothed model is provably right,
        or -inf where it is wrong or abstains.
    """

    name: str
    classes: tuple[str, ...]
    recipe: str
    origin: Origin
    predicted: np.ndarray
    confidence: np.ndarray
    outcomes: tuple[Outcome, ...]
    unbounded: Outcome
    certified_psr_db: np.ndarray

    def outcome(self, attack: str = CLEAN, psr_db: float | None = None) -> Outcome:
        """The outcome at a PSR budget or, without one, the clean outcome or that at the paper's eps."""
        return next(o for o in self.outcomes if (o.attack, None if o.eps else o.psr_db) == (attack, psr_db))


@dataclass(frozen=True, eq=False)
class SweepResult:
    """Several models on the same test frames.

    Attributes
    ----------
    classes : tuple of str
        The data's classes that were tested.
    y, snr_db : ndarray of shape (n_test,)
        Indices into `classes`, and SNR levels: NaN if the data has none.
    split : str
        How the test frames were chosen.
    notes : tuple of str
        Facts about the data, and how it and the models were reconciled.
    caveats : tuple of str
        Those that change what the headline figures mean.
    """

    data: str
    description: str
    classes: tuple[str, ...]
    y: np.ndarray
    snr_db: np.ndarray
    split: str
    notes: tuple[str, ...]
    caveats: tuple[str, ...]
    settings: Settings
    models: tuple[ModelResult, ...]

    @cached_property
    def levels(self) -> dict[float, np.ndarray]:
        """A mask of the test frames at each SNR, ascending."""
        snrs, index = np.unique(self.snr_db, return_inverse=True)
        return {float(snr): index == place for place, snr in enumerate(snrs)}

    @cached_property
    def bands(self) -> dict[str, np.ndarray]:
        """A mask of the test frames in each SNR band, weakest first."""
        return snr_bands(self.snr_db)

    @property
    def strongest(self) -> tuple[str, np.ndarray]:
        """The name and mask of the band that summaries quote."""
        return list(self.bands.items())[-1]

    @property
    def everything(self) -> np.ndarray:
        """A mask of all test frames."""
        return np.ones(len(self.y), bool)

    def confusion(self, model: ModelResult, frames: np.ndarray) -> np.ndarray:
        """Counts of clean frames, with the data's classes as rows and the model's as columns."""
        counts = np.zeros((len(self.classes), len(model.classes)), int)
        np.add.at(counts, (self.y[frames], model.predicted[frames]), 1)
        return counts

    def by_class(self, model: ModelResult, frames: np.ndarray) -> dict[str, Estimate]:
        """Clean accuracy for each class that occurs among `frames`."""
        return {
            self.classes[k]: model.outcome().accuracy(frames & (self.y == k))
            for k in np.unique(self.y[frames])
        }
