"""Training a GRN: the paper's Algorithm 1, with the remedies that a recipe turns on."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rfgrn import __version__
from rfgrn.data.dataset import Dataset, digests
from rfgrn.data.kinds import checked_kind
from rfgrn.data.rows import Selection
from rfgrn.data.screening import usable
from rfgrn.data.splits import split
from rfgrn.devices import choose_device
from rfgrn.errors import InputError
from rfgrn.grn.batches import unit_power_bounds
from rfgrn.grn.calibration import Temperature
from rfgrn.grn.checkpoint import Checkpoint
from rfgrn.grn.class_mixtures import class_mixtures
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.densities import (
    at_least_noise,
    compact,
    mean_variance,
)
from rfgrn.grn.familiarity import Familiarity
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.inputs import INPUTS
from rfgrn.grn.joint import JOINT_FIT, JointDensities
from rfgrn.grn.measuring import MOST_MEASURED, measure
from rfgrn.grn.model import MAX_CLASSES, Model, Origin
from rfgrn.grn.recipe import Recipe
from rfgrn.grn.run import Run
from rfgrn.grn.soft_labels import soft_labels
from rfgrn.grn.team import join_team
from rfgrn.grn.training import Labels, descend
from rfgrn.grn.transfer import inherit
from rfgrn.mixture.density import Mixture
from rfgrn.nets.staged import Staged
from rfgrn.progress import Progress, silent
from rfgrn.workers import LOCAL, Workers

_VALIDATION_SHARE = (0.05, 0.2)  # as near to `_VALIDATION_FRAMES` as these limits allow
_VALIDATION_FRAMES = 4000
_MOST_VALIDATION_FRAMES = 20_000
_TUNING_RATE = 0.4  # of the recipe's learning rate


def train(
    data: Dataset,
    recipe: Recipe,
    *,
    seed: int = 0,
    device: str | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    workers: Workers = LOCAL,
) -> Model:
    """Train a model on all of `data`, part of which it sets aside for validation.

    With `checkpoint_dir`, a second call with the same data, recipe and seed takes up where the first
    stopped. On a CPU it gives the model that an unbroken run would have. `workers` fit the densities.
    Under `torchrun`, every rank makes this call, and they train one model together.
    """
    data = trainable(data)
    rows, held_out = validation_split(data, seed)
    return fit(
        data,
        rows,
        held_out,
        recipe,
        seed=seed,
        device=device,
        checkpoint_dir=checkpoint_dir,
        progress=progress,
        workers=workers,
    )


def trainable(data: Dataset) -> Dataset:
    """`data` screened and with its classes sorted, or an error that says why it cannot be learned."""
    data = _sorted_classes(usable(data))
    checked_kind(data.x, data.name)
    if not 2 <= len(data.classes) <= MAX_CLASSES:
        raise InputError(
            f"{data.name}: has {len(data.classes)} class(es); training needs 2 to {MAX_CLASSES:,}"
        )
    return data


def fit(
    data: Dataset, rows: np.ndarray, held_out: np.ndarray, recipe: Recipe, *, start: Classifier | None = None,
    seed: int, device: str | None, checkpoint_dir: str | os.PathLike[str] | None, progress: Progress,
    workers: Workers,
) -> Model:  # fmt: skip
    """Train on some rows of `trainable` data and validate on others, from `start`'s network if given."""
    seen = digests(data)
    of_frames = Checkpoint(checkpoint_dir, None, seen)
    run = begin(
        data, rows, held_out, recipe, start, seed=seed, device=device, of_frames=of_frames, progress=progress,
        workers=workers,
    )  # fmt: skip

    with torch.random.fork_rng([run.device] if run.device.type == "cuda" else []):
        classifier = _untrained(run, start)
        if isinstance(classifier.network, Staged) and not recipe.attack_weight and len(data) <= MOST_MEASURED:
            readings = replace(data, x=measure(run, classifier, data.x, of_frames))
            training, validation = _parts(readings, rows, held_out)
            run = replace(run, training=training, validation=validation, measured=True)
        if start:
            inherit(run, classifier, start)
        _algorithm_1(run, classifier)
    return finish(
        run, Model(list(data.classes), recipe, classifier, None, np.unique(seen), origin_of(data, seed))
    )


def begin(
    data: Dataset, rows: np.ndarray, held_out: np.ndarray, recipe: Recipe, start: Classifier | None, *,
    seed: int, device: str | None, of_frames: Checkpoint, progress: Progress, workers: Workers = LOCAL,
) -> Run:  # fmt: skip
    """The state that the stages share. `of_frames` is a checkpoint for any work on these examples."""
    inherited = [values.cpu().numpy() for values in start.network.state_dict().values()] if start else []
    team = join_team()
    checkpoint = of_frames.narrowed((recipe, seed, team.size), data.y, held_out, *inherited)
    if len(set(team.gathered(checkpoint.key))) > 1:
        raise InputError("torchrun's ranks train one model together; give all the same data, recipe and seed")
    progress = progress if team.leads else silent
    return Run(
        recipe,
        *_parts(data, rows, held_out),
        seed,
        choose_device(device),
        checkpoint,
        progress,
        workers,
        team,
    )


def finish(run: Run, model: Model) -> Model:
    """Give a trained model its temperature and, with a MAP head, what it needs to tell unknown examples."""
    recipe, classifier = run.recipe, model.classifier.requires_grad_(False)
    if recipe.calibrate:
        classifier.temperature = _temperature(
            run, classifier, lambda readings: classifier.temperature(classifier.scores(readings))
        )
    if recipe.head == "map":
        classifier.joint = _joint_densities(run, classifier)
        answers, log_density = classifier.answers(run.map(classifier, classifier.evidence, run.validation.x))
        model.familiarity = Familiarity(log_density, answers)
    return model


def _algorithm_1(run: Run, classifier: Classifier) -> None:
    """Input densities, soft labels, the network, feature densities; then training through those."""
    recipe, labels = run.recipe, _labels(run, classifier)
    through_head = int(recipe.head_share * run.steps)
    descend(run, "network", classifier, labels, steps=run.steps - through_head, rate=recipe.learning_rate)
    if recipe.head == "map":
        plug_in_densities(run, classifier)
    if through_head:
        descend(run, "network and head", classifier, labels, steps=through_head, rate=recipe.learning_rate)
    if steps := round(recipe.tuning_share * run.steps):
        tuning = replace(run, recipe=recipe.tuning())
        descend(tuning, "tuning", classifier, labels, steps=steps, rate=_TUNING_RATE * recipe.learning_rate)
    if isinstance(classifier.head, ClassDensities):
        classifier.head = ClassDensities([compact(m) for m in classifier.head.mixtures]).to(run.device)


def input_densities(run: Run, classifier: Classifier) -> list[Mixture]:
    """Algorithm 1, line 2."""
    return class_mixtures(run, "input densities", classifier, _input_vectors(run, classifier), run.recipe)


def plug_in_densities(run: Run, classifier: Classifier) -> None:
    """Algorithm 1, lines 5 and 6: densities of the features replace the head."""
    mixtures = class_mixtures(run, "feature densities", classifier, classifier.reader.features, run.recipe)
    floor = run.recipe.noise_floor * mean_variance(mixtures)
    classifier.head = ClassDensities([mixture.widened(floor) for mixture in mixtures]).to(run.device)


def _input_vectors(run: Run, classifier: Classifier) -> Callable[[Tensor], Tensor]:
    return classifier.reader.profile if run.recipe.input_vector == "profile" else run.inputs.raw_vector


def _parts(data: Dataset, rows: np.ndarray, held_out: np.ndarray) -> tuple[Dataset, Dataset]:
    """The training and validation sets, as views: the frames may fill most of the memory."""
    view = replace(data, x=Selection(data.x, np.arange(len(data))))
    return view.subset(rows), view.subset(held_out)


def _sorted_classes(data: Dataset) -> Dataset:
    """scikit-learn's scorers take the columns of `predict_proba` to be in sorted order."""
    classes, places = np.unique(data.classes, return_inverse=True)
    return replace(data, y=places[data.y], classes=tuple(classes.tolist()))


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


def _untrained(run: Run, start: Classifier | None) -> Classifier:
    data, bounds = run.training, None
    if run.recipe.unit_range:
        bounds = start.bounds if start else unit_power_bounds(data.x, run.device)
    torch.manual_seed(int(run.rng("weights").integers(2**63)))
    classifier = Classifier(run.recipe, len(data.classes), data.x.shape[1:], bounds, tuned=data.tuned)
    classifier.log_prior.copy_(torch.tensor(np.log(np.bincount(data.y) / len(data))))
    return classifier.to(run.device)


def _joint_densities(run: Run, classifier: Classifier) -> JointDensities:
    assert isinstance(classifier.head, ClassDensities)
    # A component's noise is isotropic, so the features' scale beside the profile's is their weight.
    variance = mean_variance(classifier.head.mixtures) / (1 + run.recipe.noise_floor)
    scale = run.inputs.feature_spread / variance**0.5
    mixtures = class_mixtures(
        run, "joint densities", classifier, partial(classifier.joint_vectors, feature_scale=scale), JOINT_FIT
    )
    # A joint vector's variance is about 1, so the mean of n examples is uncertain by 1 / n.
    mixtures = [
        compact(at_least_noise(m, 1 / n)) for m, n in zip(mixtures, np.bincount(run.training.y), strict=True)
    ]
    return JointDensities(scale, mixtures).to(run.device)


def _labels(run: Run, classifier: Classifier) -> Labels:
    """Algorithm 1, lines 2 and 3: a label vector for each training frame."""
    y, share = torch.tensor(run.training.y, dtype=torch.long), run.recipe.soft_label_share
    if not share:
        hard = torch.eye(len(classifier.log_prior), device=run.device)
        return lambda rows, x: hard[y[rows]]
    log_posterior = _input_posterior(run, classifier)
    if run.steps * run.batch_size < len(y):  # a table would cost more than it saves
        return lambda rows, x: soft_labels(
            log_posterior(run.read(classifier, x)), y[rows].to(run.device), share=share
        )
    if not (table := run.saved("soft labels")):
        run.save("soft labels", table := {"all": run.map(classifier, log_posterior, run.training.x)})
    return lambda rows, x: soft_labels(table["all"][rows], y[rows], share=share).to(run.device)


def _input_posterior(run: Run, classifier: Classifier) -> Callable[[Tensor], Tensor]:
    """From readings to the log posterior of the input densities, up to a constant."""
    to_vectors = _input_vectors(run, classifier)
    densities = ClassDensities(input_densities(run, classifier)).to(run.device)

    def log_likelihood(readings: Tensor) -> Tensor:
        return densities(to_vectors(readings))

    temper = _temperature(run, classifier, log_likelihood) if run.recipe.calibrate else torch.nn.Identity()
    return lambda readings: temper(log_likelihood(readings)) + classifier.log_prior


def _temperature(run: Run, classifier: Classifier, log_likelihood: Callable[[Tensor], Tensor]) -> Temperature:
    temperature = Temperature(len(classifier.log_prior))
    scores = run.map(classifier, log_likelihood, run.validation.x)
    temperature.fit(scores, classifier.log_prior.cpu(), torch.tensor(run.validation.y, dtype=torch.long))
    return temperature.to(run.device)


def origin_of(data: Dataset, seed: int) -> Origin:
    """What a model records of its data."""
    snr_db = None if data.snr_db is None else [float(data.snr_db.min()), float(data.snr_db.max())]
    symbol = None if data.tuned else INPUTS[data.kind.name].samples_per_symbol(data)
    return Origin(data.name, data.description, len(data), snr_db, seed, __version__, {}, symbol)
