"""Choosing the frames that are fair to test on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rfgrn.data.dataset import Dataset, digests
from rfgrn.data.noise import Weakened, own_snr_db
from rfgrn.data.rows import select
from rfgrn.data.sketches import resemble, sketches
from rfgrn.data.splits import overlaps
from rfgrn.errors import InputError
from rfgrn.sweep.models import Entry, SweptModel, prepare_models
from rfgrn.sweep.sampling import Sampler, snr_axis

LEVELS_DB = np.arange(-6.0, 31.0, 3.0)
_FRAMES_A_LEVEL = 240
_NOTE = (
    "The recordings have no SNR labels, so noise was added to make the SNR axis. SNR is a signal's power "
    "while it is on over the noise in its own band, the recording's noise included, and no frame appears "
    "above the SNR that it was recorded at. The signals were found and tuned before the noise was added."
)


@dataclass(frozen=True, eq=False)
class HeldOutSet:
    """The part of a data set that all models can be tested on.

    Attributes
    ----------
    known, test : ndarray
        The rows whose class every model has, and those of them that no model learned from.
    digests : ndarray
        Of every row of the data that was chosen from.
    """

    known: np.ndarray
    test: np.ndarray
    digests: np.ndarray
    split: str
    notes: list[str]
    caveats: list[str]


def select_test_frames(data: Dataset, models: Mapping[str, Entry]) -> HeldOutSet:
    """Reconcile `data` with the models, and leave out all that any of them has seen."""
    field = prepare_models(data, models)
    shared = np.min([model.network.numbers for model in field.values()], axis=0) >= 0
    if not shared.any():
        have = "; ".join(f"{name} has {_listed(model.classes)}" for name, model in field.items())
        raise InputError(
            f"{data.name}: none of its classes ({_listed(data.classes)}) is in every model ({have}); "
            "rename its classes, or train on it"
        )
    known, hashes = shared[data.y], digests(data)
    seen = _seen(data, hashes, field)
    test = np.flatnonzero(known & ~seen)
    if not len(test):
        raise InputError(f"{data.name}: a model was trained on all of it; sweep other data, or hold some out")
    noun = data.kind.noun
    split = f"All {len(test):,} {noun}s of known classes are tested; none is a known training {noun}."
    if seen.any():
        split = (
            f"{len(test):,} of {len(data):,} {noun}s are the test set. None of them is, overlaps or shares a "
            f"marked group with any {noun} that a model is known to have been trained or validated on."
        )
    notes = [*{note: None for name, model in field.items() for note in _reconciliation(data, name, model)}]
    return HeldOutSet(
        np.flatnonzero(known), test, hashes, split, notes, _caveats(data, field, hashes, known, seen)
    )


def _caveats(
    data: Dataset, field: Mapping[str, SweptModel], hashes: np.ndarray, known: np.ndarray, seen: np.ndarray
) -> list[str]:
    caveats, examples = [caveat for model in field.values() for caveat in model.caveats], data.kind.name
    if nameless := ", ".join(name for name, model in field.items() if not model.names_classes):
        caveats.append(
            f"No classes are named for {nameless}, so the outputs are assumed to be "
            f"{', '.join(map(str, data.classes))}."
        )
    if unrecorded := ", ".join(name for name, model in field.items() if model.seen is None):
        caveats.append(
            f"The training {examples} of {unrecorded} are not known. A model that has seen the test "
            f"{examples} gets figures that are too high."
        )
    if not known.all():
        strangers = ", ".join(np.unique(np.take(data.classes, np.unique(data.y[~known]))).astype(str))
        caveats.append(
            f"This leaves out {(~known).sum():,} {examples} of classes that a model lacks: {strangers}."
        )
    cells = np.unique(snr_axis(data), return_inverse=True)[1] * len(data.classes) + data.y
    all_cells, tested_cells = (np.count_nonzero(np.bincount(cells[rows])) for rows in (known, known & ~seen))
    if tested_cells < all_cells:
        caveats.append(
            f"Only {tested_cells:,} of {all_cells:,} pairs of class and SNR have test {examples}, "
            "so the mix of classes differs from one SNR to the next."
        )
    if unsure := ", ".join(name for name, model in field.items() if _could_miss_copies(model, hashes)):
        caveats.append(
            f"The file of {unsure} is an early one, and knows only exact copies of its training {examples}. "
            "If these are rescaled or rounded copies, the figures are too high; train it again."
        )
    return caveats


def _could_miss_copies(model: SweptModel, hashes: np.ndarray) -> bool:
    """Whether it has digests without sketches, and no digest shows that the data is as it was in training."""
    if model.seen is None or model.sketches is None:
        return False
    return len(model.sketches) < len(model.seen) and not np.isin(hashes, model.seen).any()


def _seen(data: Dataset, hashes: np.ndarray, field: Mapping[str, SweptModel]) -> np.ndarray:
    """A model that keeps no record is taken to have seen what the data's authors mark for training."""
    records = [model.seen for model in field.values() if model.seen is not None]
    seen = np.isin(hashes, np.concatenate([hashes[:0], *records]))
    sketched = [model.sketches for model in field.values() if model.sketches is not None]
    if any(map(len, sketched)):
        others = np.flatnonzero(~seen)
        seen[others] = resemble(sketches(select(data.x, others)), np.concatenate(sketched))
    if len(records) < len(field) and (marked := data.marked_test) is not None:
        seen |= ~marked
    if seen.any():
        pairs = overlaps(data.x)
        touching = pairs[:, seen[pairs].any(0)]
        if data.groups is not None:
            seen = np.isin(data.groups, data.groups[seen])
        seen[touching] = True
    return seen


def _reconciliation(data: Dataset, name: str, model: SweptModel) -> list[str]:
    notes, targets = [], model.network.numbers
    pairs = [(theirs, model.classes[k]) for theirs, k in zip(data.classes, targets, strict=True) if k >= 0]
    if renamed := [f"{theirs} as {ours}" for theirs, ours in pairs if theirs != ours]:
        notes.append(f"For {name}, the data's classes count as follows: {', '.join(renamed)}.")
    if absent := [label for k, label in enumerate(model.classes) if k not in targets]:
        notes.append(f"{name} may still answer with classes that the data lacks: {', '.join(absent)}.")
    return [*notes, *model.notes]


def _listed(classes: tuple | list) -> str:
    return ", ".join(map(str, classes[:4])) + (", ..." if len(classes) > 4 else "")


# An SNR axis for recordings, which have no SNR labels: their frames again, with more and more noise.


def with_noise_axis(data: Dataset, selection: HeldOutSet, seed: int) -> tuple[Dataset, HeldOutSet]:
    """The test frames at each level that they reach, then the attacker's frames likewise."""
    own_db, sampler = own_snr_db(data), Sampler(data.y, np.zeros(len(data)), seed)
    test = sampler.even(selection.test, _FRAMES_A_LEVEL)
    others = sampler.even(np.setdiff1d(selection.known, selection.test), _FRAMES_A_LEVEL)
    sources = np.concatenate([test, others])
    places, levels = np.nonzero(own_db[sources, None] >= LEVELS_DB)
    rows, snr_db, n_test = sources[places], LEVELS_DB[levels], np.count_nonzero(places < len(test))
    if not n_test:
        raise InputError(
            f"{data.name}: no test frame reaches {LEVELS_DB[0]:g} dB SNR; record stronger signals"
        )

    weakened = Dataset(
        Weakened(data.x, own_db, rows, snr_db, seed), data.y[rows], data.classes, snr_db,
        name=data.name, description=data.description, notes=(*data.notes, _NOTE), tuned=True,
    )  # fmt: skip
    caveats = [
        f"The SNR axis is added noise on {len(test):,} recorded frames, so the intervals of figures that "
        "span several SNRs are too narrow.",
        *_thinning(data.y[test], own_db[test]),
    ]
    return weakened, replace(
        selection, known=np.arange(len(rows)), test=np.arange(n_test), caveats=selection.caveats + caveats
    )


def _thinning(y: np.ndarray, own_db: np.ndarray) -> list[str]:
    """A warning if the axis goes on past the strongest recording of some class."""
    all_reach_db = min(own_db[y == label].max() for label in np.unique(y))
    lacking = LEVELS_DB[(all_reach_db < LEVELS_DB) & (own_db.max() >= LEVELS_DB)]
    return [f"From {level:g} dB up, some classes have no frames that strong." for level in lacking[:1]]
