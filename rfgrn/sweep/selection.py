"""Choosing frames: which are fair to test on, and even samples of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rfgrn.data.dataset import Dataset, digests
from rfgrn.data.kinds import IMAGES
from rfgrn.data.overlaps import half_overlaps
from rfgrn.errors import InputError
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.model import Model
from rfgrn.radio.names import match_class
from rfgrn.sweep.results import snr_bands

_MAX_SNR_LEVELS = 40  # more distinct values are a continuous SNR, which is rounded


@dataclass(frozen=True, eq=False)
class Selection:
    """The part of a data set that all models can be tested on.

    Attributes
    ----------
    known, test : ndarray
        The rows whose class every model has, and those of them that no model learned from.
    """

    known: np.ndarray
    test: np.ndarray
    split: str
    notes: list[str]
    caveats: list[str]


def select_test_frames(data: Dataset, models: Mapping[str, Model]) -> Selection:
    """Reconcile `data` with the models, and leave out all that any of them has seen."""
    targets, notes = {}, []
    for name, model in models.items():
        targets[name] = class_numbers(data, model)
        notes += _reconciliation(data, name, model, targets[name])
    shared = np.min(list(targets.values()), axis=0) >= 0
    if not shared.any():
        have = "; ".join(f"{name} has {_listed(model.classes)}" for name, model in models.items())
        raise InputError(
            f"{data.name}: none of its classes ({_listed(data.classes)}) is in every model ({have}); "
            "rename its classes, or train on it"
        )
    known, seen = shared[data.y], _seen(data, models)
    test = np.flatnonzero(known & ~seen)
    if not len(test):
        raise InputError(f"{data.name}: a model was trained on all of it; sweep other data, or hold some out")
    noun = data.kind.noun
    split = (
        f"All {len(test):,} {noun}s of known classes are tested; none is an exact copy of a training {noun}."
    )
    if seen.any():
        split = (
            f"{len(test):,} of {len(data):,} {noun}s are the test set. None of them is, overlaps or shares a "
            f"marked group with any {noun} that a model was trained or validated on."
        )
    return Selection(np.flatnonzero(known), test, split, notes, _caveats(data, models, known, seen))


def _caveats(data: Dataset, models: Mapping[str, Model], known: np.ndarray, seen: np.ndarray) -> list[str]:
    caveats, examples = [], data.kind.name
    if not known.all():
        strangers = ", ".join(np.unique(np.take(data.classes, np.unique(data.y[~known]))).astype(str))
        caveats.append(
            f"This leaves out {(~known).sum():,} {examples} of classes that a model lacks: {strangers}."
        )
    cells = np.unique(snr_levels(data)[0], return_inverse=True)[1] * len(data.classes) + data.y
    all_cells, tested_cells = len(np.unique(cells[known])), len(np.unique(cells[known & ~seen]))
    if tested_cells < all_cells:
        caveats.append(
            f"Only {tested_cells:,} of {all_cells:,} pairs of class and SNR have test {examples}, "
            "so the mix of classes differs from one SNR to the next."
        )
    if not seen.any() and any(model.origin.data == data.name for model in models.values()):
        caveats.append(
            f"A model was trained on other {examples} that were also named {data.name}. "
            "If these are rescaled or rounded copies of those, the figures are too high."
        )
    return caveats


def class_numbers(data: Dataset, model: Model) -> np.ndarray:
    """The model's number for each of the data's classes, or -1 where it has no such class."""
    names = [str(label) for label in model.classes]
    matches = [name if name in names else match_class(name, names) for name in map(str, data.classes)]
    return np.array([-1 if match is None else names.index(match) for match in matches])


def snr_levels(data: Dataset) -> tuple[np.ndarray, list[str]]:
    """Each frame's place on the SNR axis, NaN if there is none, and a note if that is not its label."""
    if data.snr_db is None:
        pooled = f"The data has no SNR labels, so all {data.kind.name} are pooled."
        return np.full(len(data), np.nan), [pooled]
    if len(np.unique(data.snr_db)) <= _MAX_SNR_LEVELS:
        return data.snr_db.astype(float), []
    step = 2 * np.ceil(np.ptp(data.snr_db) / (2 * _MAX_SNR_LEVELS))
    return step * np.floor(data.snr_db / step) + 0.0, [
        f"SNR labels are rounded down to steps of {step:g} dB."
    ]


class Sampler:
    """Samples of a data set's rows, in proportion from each SNR and class."""

    def __init__(self, y: np.ndarray, snr_db: np.ndarray, seed: int) -> None:
        self._y, self._snr_db, self._rng = y, snr_db, np.random.default_rng(seed)

    def even(self, rows: np.ndarray, size: int) -> np.ndarray:
        """About `size` of `rows`, ascending, with at least one from each SNR; 0 takes all."""
        if not 0 < size < len(rows):
            return rows
        _, level, counts = np.unique(self._snr_db[rows], return_inverse=True, return_counts=True)
        ordered, chosen = rows[np.lexsort((self._rng.random(len(rows)), self._y[rows], level))], []
        for members in np.split(ordered, counts.cumsum()[:-1]):
            share = max(1, round(size * len(members) / len(rows)))
            chosen.append(
                members[((np.arange(share) + self._rng.random()) * len(members) / share).astype(int)]
            )
        return np.sort(np.concatenate(chosen))

    def strong(self, rows: np.ndarray, size: int) -> np.ndarray:
        """An `even` sample of those `rows` that are in their strongest SNR band."""
        *_, strongest = snr_bands(self._snr_db[rows]).values()
        return self.even(rows[strongest], size)


def _seen(data: Dataset, models: Mapping[str, Model]) -> np.ndarray:
    seen = np.isin(digests(data), np.concatenate([model.seen for model in models.values()]))
    if seen.any():
        pairs = half_overlaps(data.x)
        touching = pairs[:, seen[pairs].any(0)]
        if data.groups is not None:
            seen = np.isin(data.groups, data.groups[seen])
        seen[touching] = True
    return seen


def _reconciliation(data: Dataset, name: str, model: Model, targets: np.ndarray) -> list[str]:
    notes = []
    pairs = [
        (theirs, str(model.classes[k])) for theirs, k in zip(data.classes, targets, strict=True) if k >= 0
    ]
    if renamed := [f"{theirs} as {ours}" for theirs, ours in pairs if theirs != ours]:
        notes.append(f"For {name}, the data's classes count as follows: {', '.join(renamed)}.")
    if absent := [str(label) for k, label in enumerate(model.classes) if k not in targets]:
        notes.append(f"{name} may still answer with classes that the data lacks: {', '.join(absent)}.")
    if data.x.shape[1:] != model.classifier.shape:
        notes.append(f"{name} was trained on {_adaptation(data.x.shape[1:], model.classifier)}.")
    return notes


def _adaptation(shape: tuple[int, ...], classifier: Classifier) -> str:
    trained = classifier.kind.describe(classifier.shape)
    if classifier.kind is IMAGES:
        return f"{trained}, so each image of {IMAGES.describe(shape)} is resized"
    remedy = f"is {'padded with zeros' if classifier.pads else 'repeated'} to fill that length"
    if shape[1] > classifier.length:
        remedy = (
            f"is cut into {-(-shape[1] // classifier.length)} windows, whose log-likelihoods are averaged"
        )
    return f"{trained}, so each frame of {shape[1]:,} {remedy}"


def _listed(classes: tuple | list) -> str:
    return ", ".join(map(str, classes[:4])) + (", ..." if len(classes) > 4 else "")
