"""Training a GRN: the paper's Algorithm 1, with the remedies that a recipe turns on."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from rfgrn.data.dataset import Dataset, digests
from rfgrn.data.kinds import FRAMES
from rfgrn.data.sketches import sketches
from rfgrn.devices import choose_device
from rfgrn.errors import InputError
from rfgrn.grn.augment import has_mirrored_classes
from rfgrn.grn.batches import unit_power_bounds
from rfgrn.grn.checkpoint import Checkpoint
from rfgrn.grn.class_mixtures import class_mixtures
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.densities import at_least_noise, compact, mean_variance
from rfgrn.grn.familiarity import Familiarity
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.joint import JOINT_FIT, JointDensities
from rfgrn.grn.labelling import training_labels
from rfgrn.grn.lessons import origin_of, trainable, validation_split, views
from rfgrn.grn.measuring import MOST_MEASURED, measure
from rfgrn.grn.model import Model
from rfgrn.grn.recipe import Recipe
from rfgrn.grn.run import Run
from rfgrn.grn.team import join_team
from rfgrn.grn.training import descend
from rfgrn.grn.transfer import inherit
from rfgrn.nets.staged import Staged
from rfgrn.progress import Progress, silent
from rfgrn.workers import LOCAL, Workers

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
        data, rows, held_out, recipe, seed=seed, device=device, checkpoint_dir=checkpoint_dir,
        progress=progress, workers=workers,
    )  # fmt: skip


def fit(
    data: Dataset, rows: np.ndarray, held_out: np.ndarray, recipe: Recipe, *, start: Classifier | None = None,
    seed: int, device: str | None, checkpoint_dir: str | os.PathLike[str] | None, progress: Progress,
    workers: Workers,
) -> Model:  # fmt: skip
    """Train on some rows of `trainable` data and validate on others, from `start`'s network if given."""
    if recipe.augment and data.kind is FRAMES and has_mirrored_classes(data):
        recipe = replace(recipe, augmentation="phase")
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
            training, validation = views(readings, rows, held_out)
            run = replace(run, training=training, validation=validation, measured=True)
        if start:
            inherit(run, classifier, start)
        _algorithm_1(run, classifier)
    origin = origin_of(data, seed)
    return finish(
        run, Model(list(data.classes), recipe, classifier, None, np.unique(seen), origin, sketches(data.x))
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
    training, validation = views(data, rows, held_out)
    return Run(recipe, training, validation, seed, choose_device(device), checkpoint, progress, workers, team)


def finish(run: Run, model: Model) -> Model:
    """Give a trained model its temperature and, with a MAP head, what it needs to tell unknown examples."""
    recipe, classifier = run.recipe, model.classifier.requires_grad_(False)
    if recipe.calibrate:
        classifier.temperature = run.temperature(
            classifier, lambda readings: classifier.temperature(classifier.scores(readings))
        )
    if recipe.head == "map":
        classifier.joint = _joint_densities(run, classifier)
        answers, log_density = classifier.answers(run.map(classifier, classifier.evidence, run.validation.x))
        model.familiarity = Familiarity(log_density, answers)
    return model


def _algorithm_1(run: Run, classifier: Classifier) -> None:
    """Input densities, soft labels, the network, feature densities; then training through those."""
    recipe, labels = run.recipe, training_labels(run, classifier)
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


def plug_in_densities(run: Run, classifier: Classifier) -> None:
    """Algorithm 1, lines 5 and 6: densities of the features replace the head."""
    mixtures = class_mixtures(run, "feature densities", classifier, classifier.reader.features, run.recipe)
    floor = run.recipe.noise_floor * mean_variance(mixtures)
    classifier.head = ClassDensities([mixture.widened(floor) for mixture in mixtures]).to(run.device)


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
