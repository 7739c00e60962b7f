"""The sweep, from a data set and trained models to a `SweepResult`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.kinds import checked_kind
from rfgrn.data.screening import usable
from rfgrn.errors import InputError
from rfgrn.grn.algorithm import train
from rfgrn.grn.model import Model
from rfgrn.grn.recipe import SURROGATES
from rfgrn.progress import Progress, prefixed, silent
from rfgrn.sweep.attackers import Knowledge
from rfgrn.sweep.battery import Battery, Bench
from rfgrn.sweep.budgets import BUDGETS, Budgets
from rfgrn.sweep.noise_axis import with_noise_axis
from rfgrn.sweep.results import ModelResult, SweepResult
from rfgrn.sweep.selection import Sampler, Selection, select_test_frames, snr_levels
from rfgrn.sweep.settings import DEFAULTS, FOR_CAPTURES, FOR_IMAGES, Settings, suited

if TYPE_CHECKING:
    from rfgrn.grn.estimator import GRN

_ONE_STEP_FACTOR = 5  # one-step attacks are cheap, so they take this many times the frames
_SURROGATE_FRAMES = 50_000
_RECORDED_FRAMES = 1024
_RECORDED_TUNED_FRAMES = 64  # they are long, and are scored again for each length of burst
_UNBOUNDED_FRAMES = 256
_NO_SURROGATE_NOTE = (
    "The data has too few classes or examples to train a surrogate, so its attack was not run."
)


def run_sweep(
    data: Dataset,
    models: Mapping[str, "GRN | Model"],
    settings: Settings | None = None,
    *,
    progress: Progress = silent,
) -> SweepResult:
    """Test models, clean and under attack, on the frames of `data` that none of them has seen.

    Parameters
    ----------
    data : Dataset
    models : mapping
        Names, as reports show them, to fitted models. The others are compared with the first.
    settings : Settings, optional
        By default, those of `default_settings`.
    """
    if not models:
        raise InputError("models is empty; give one or more, as {name: model}")
    fitted = {name: m if isinstance(m, Model) else m.current_model() for name, m in models.items()}
    data = usable(data)
    kind = checked_kind(data.x, data.name)
    for model in fitted.values():
        model.classifier.require(kind, data.name)
    settings = suited(settings or default_settings(data, fitted.values()), kind.name)
    selection = select_test_frames(data, fitted)
    if data.tuned and data.snr_db is None:
        data, selection = with_noise_axis(data, selection, settings.seed)
    snr_db, snr_notes = snr_levels(data)
    budgets = BUDGETS[kind.name](settings, data.x)
    notes = [*data.notes, *snr_notes, *selection.notes, *budgets.notes]

    device = str(next(iter(fitted.values())).device)
    train_surrogate = partial(
        train,
        recipe=SURROGATES[kind.name],
        seed=settings.seed,
        device=device,
        progress=prefixed(progress, "surrogate"),
    )

    if len(selection.known) == len(selection.test):
        notes.append(f"With no other {kind.name} at hand, the attacker learns from the test {kind.name}.")
    sampler = Sampler(data.y, snr_db, settings.seed)
    knowledge = _knowledge(
        data, selection, sampler, train_surrogate if "fgsm-surrogate" in settings.attacks else None
    )
    if "fgsm-surrogate" in settings.attacks and knowledge.surrogate is None:
        notes.append(_NO_SURROGATE_NOTE)
        settings = replace(settings, attacks=tuple(set(settings.attacks) - {"fgsm-surrogate"}))

    bench = _bench(data, selection.test, sampler, knowledge, settings, budgets)
    present, y = np.unique(bench.test.y, return_inverse=True)
    return SweepResult(
        data=data.name,
        description=data.description,
        classes=tuple(str(data.classes[label]) for label in present),
        y=y,
        snr_db=snr_db[selection.test],
        split=selection.split,
        notes=tuple(notes),
        caveats=tuple(selection.caveats),
        settings=settings,
        examples=kind.name,
        budgets=budgets,
        models=tuple(_test(name, model, bench, prefixed(progress, name)) for name, model in fitted.items()),
    )


def default_settings(data: Dataset, models: Iterable[Model]) -> Settings:
    """Fewer attacks on fewer frames where those are large: images, or the long frames of tuned signals."""
    tuned = data.tuned or any(model.origin.tuned for model in models)
    return {"frames": FOR_CAPTURES if tuned else DEFAULTS, "images": FOR_IMAGES}[data.kind.name]


def _knowledge(
    data: Dataset, selection: Selection, sampler: Sampler, learn: Callable[[Dataset], Model] | None
) -> Knowledge:
    """The attacker has the training frames or, where those lack a tested class, the test frames too."""
    rows, tested = np.setdiff1d(selection.known, selection.test), data.y[selection.test]
    if not np.isin(tested, data.y[rows]).all():
        rows = selection.known
    lessons = sampler.even(rows, _SURROGATE_FRAMES)
    counts = np.bincount(data.y[lessons], minlength=len(data.classes))
    learnable = np.count_nonzero(counts) > 1 and counts.max() > 1 and counts[tested].all()
    surrogate = learn(data.subset(lessons)) if learn and learnable else None
    recorded = sampler.strong(rows, _RECORDED_TUNED_FRAMES if data.tuned else _RECORDED_FRAMES)
    return Knowledge(data.subset(recorded), surrogate)


def _bench(
    data: Dataset,
    test: np.ndarray,
    sampler: Sampler,
    knowledge: Knowledge,
    settings: Settings,
    budgets: Budgets,
) -> Bench:
    broad = sampler.even(test, _ONE_STEP_FACTOR * settings.attack_frames)
    sample = sampler.even(broad, settings.attack_frames)
    unbounded = sampler.strong(sample, _UNBOUNDED_FRAMES)
    certified = sampler.strong(test, settings.certify_frames) if settings.certify_frames else test[:0]
    return Bench(
        test=data.subset(test),
        broad=test.searchsorted(broad),
        sample=test.searchsorted(sample),
        unbounded=test.searchsorted(unbounded),
        certified=test.searchsorted(certified),
        budgets=budgets,
        knowledge=knowledge,
        settings=settings,
    )


def _test(name: str, model: Model, bench: Bench, progress: Progress) -> ModelResult:
    battery = Battery(model, bench)
    outcomes = battery.outcomes(progress)
    progress = progress if len(bench.certified) else silent
    progress("certificates", 0, len(bench.certified), "")
    certified_psr_db = battery.certified_psr_db()
    progress("certificates", len(bench.certified), len(bench.certified), "")
    return ModelResult(
        name=name,
        classes=tuple(map(str, model.classes)),
        recipe=model.recipe.name,
        origin=model.origin,
        predicted=battery.predicted,
        confidence=battery.confidence,
        outcomes=outcomes,
        unbounded=battery.unbounded(),
        certified_psr_db=certified_psr_db,
    )
