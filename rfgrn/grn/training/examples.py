"""The training set: checking it, and splitting it for validation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rfgrn import __version__
from rfgrn.data.dataset import Dataset
from rfgrn.data.kinds import TUNED, checked_kind
from rfgrn.data.rows import RowSubset
from rfgrn.data.screening import usable
from rfgrn.data.splits import split
from rfgrn.errors import InputError
from rfgrn.grn.model import MAX_CLASSES, USUAL_SAMPLES_PER_SYMBOL, Origin
from rfgrn.grn.symbol_length import samples_per_symbol

_VALIDATION_SHARE = (0.05, 0.2)  # as near to `_VALIDATION_FRAMES` as these limits allow
_VALIDATION_FRAMES = 4000
_MOST_VALIDATION_FRAMES = 20_000


class Split(NamedTuple):
    """A `trainable` data set, with the rows to train on and those held out for validation."""

    data: Dataset
    rows: np.ndarray
    held_out: np.ndarray

    def views(self) -> tuple[Dataset, Dataset]:
        """The training and validation sets, as views: the frames may fill most of the memory."""
        view = replace(self.data, x=RowSubset(self.data.x, np.arange(len(self.data))))
        return view.subset(self.rows), view.subset(self.held_out)


def trainable(data: Dataset) -> Dataset:
    """`data` screened and with its classes sorted, or an error that says why it cannot be learned."""
    data = _sorted_classes(usable(data))
    checked_kind(data.x, data.name)
    if not 2 <= len(data.classes) <= MAX_CLASSES:
        raise InputError(
            f"{data.name}: has {len(data.classes)} class(es); training needs 2 to {MAX_CLASSES:,}"
        )
    return data


def validation_split(data: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on and rows to validate on."""
    share = float(np.clip(_VALIDATION_FRAMES / len(data), *_VALIDATION_SHARE))
    share = min(share, _MOST_VALIDATION_FRAMES / len(data))
    # With one recording a class, the end of each recording is the only validation to be had.
    for groups in (data.groups, None):
        rows, held_out = split(replace(data, groups=groups, given_test=None), test_fraction=share, seed=seed)
        if len(held_out):
            return rows, held_out
    raise InputError(
        f"{data.name}: no class has two different examples to train and validate on; add examples"
    )


def origin_of(data: Dataset, seed: int) -> Origin:
    """What a model records of its data."""
    snr_db = None if data.snr_db is None else [float(data.snr_db.min()), float(data.snr_db.max())]
    origin = Origin(data.name, data.description, len(data), snr_db, seed, __version__, {})
    if data.kind is TUNED:
        return replace(origin, samples_per_symbol=None)
    symbol = samples_per_symbol(data) if data.kind.has_symbol_length else USUAL_SAMPLES_PER_SYMBOL
    return replace(origin, samples_per_symbol=symbol) if symbol else replace(origin, symbol_guessed=True)


def _sorted_classes(data: Dataset) -> Dataset:
    """scikit-learn's scorers take the columns of `predict_proba` to be in sorted order."""
    classes, places = np.unique(data.classes, return_inverse=True)
    return replace(data, y=places[data.y], classes=tuple(classes.tolist()))
