"""Class-incremental learning: each new class gets one more density, and the network does not change."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from rfgrn.data.batches import as_tensor, map_frames
from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import Rows
from rfgrn.data.screening import usable
from rfgrn.errors import InputError
from rfgrn.grn.densities import at_least_noise, compact, fit_mixture
from rfgrn.grn.head import JOINT_FIT, JointDensities
from rfgrn.grn.model import MAX_CLASSES, Model
from rfgrn.grn.training.augmentation import choose_augmentation
from rfgrn.grn.training.context import torch_rng
from rfgrn.grn.training.signatures import signatures_of
from rfgrn.grn.training.variants import augment, evenly
from rfgrn.mixture.density import Mixture
from rfgrn.radio.names import canonical_name

_VECTORS = 1024  # few examples are repeated, augmented anew each time, up to this many
_EXAMPLES_PER_COMPONENT = 20
_EXAMPLES_PER_FACTOR = 3
_DOUBT = 20  # with this many examples, the new class's noise is at least twice the known classes'

_VARIANTS = 600
_NOISE_FLOOR = 0.15  # of the known classes' usual noise, which is about that of their tightest components


def with_classes(model: Model, data: Dataset, *, seed: int = 0) -> tuple[Model, list[str]]:
    """A copy of `model` with each class of `data` that it lacks, and notes on what was done."""
    data = usable(data)
    model.classifier.require(data.kind, data.name)
    if data.kind is not model.classifier.kind:
        mine, its = data.kind.title, model.classifier.kind.title
        raise InputError(f"{data.name}: holds {mine}, but the model learned from {its}; fine-tune it instead")
    known = {_spelling(name) for name in model.classes}
    old = [name for name in data.classes if _spelling(name) in known]
    if len(old) == len(data.classes):
        raise InputError(f"{data.name}: the model has all of its classes already; give them new names")
    if len(model.classes) + len(data.classes) - len(old) > MAX_CLASSES:
        raise InputError(f"{data.name}: would take the model past {MAX_CLASSES:,} classes; add fewer")

    is_new = np.array([name not in old for name in data.classes])
    signatures = model.signatures | signatures_of(data.subset(np.flatnonzero(is_new[data.y])), model)
    for label, name in enumerate(data.classes):
        if name in old:
            continue
        examples = data.subset(np.flatnonzero(data.y == label))
        if data.kind.scarce:
            model = _with_density(model, _burst_density(model, examples, seed), examples.x, name)
        else:
            model = _with_class(model, examples.x[:], name, seed=seed)
    unused = f"The model has {', '.join(map(str, old))} already, so those frames were not used."
    return replace(model, signatures=signatures), [unused] if old else []


def _spelling(name: object) -> str:
    return canonical_name(str(name)).casefold()


def _burst_density(model: Model, examples: Dataset, seed: int) -> Mixture:
    """The joint density of a few bursts' variants.

    A new class is often one device of a known modulation, and wins its own signals by being the tighter.
    """
    rng, classifier = np.random.default_rng(seed), model.classifier
    joint = classifier.joint_densities()
    variants = augment(examples, evenly(examples, _VARIANTS, rng), rng)
    to_vectors = partial(classifier.joint_vectors, feature_scale=joint.feature_scale)
    vectors = map_frames(partial(classifier.per_window, to_vectors), variants.x, model.device)
    return at_least_noise(fit_mixture(vectors, JOINT_FIT, rng), _NOISE_FLOOR * _usual_noise(joint))


@torch.no_grad()
def _with_class(model: Model, frames: np.ndarray, label: Any, *, seed: int) -> Model:
    """A copy of `model` whose last class is `label`, with the mean prior of the others."""
    rng, classifier = np.random.default_rng(seed), model.classifier
    joint = classifier.joint_densities()
    chosen = as_tensor(frames[rng.permutation(len(frames))[:_VECTORS]], model.device)
    examples = classifier.windows(chosen).flatten(0, 1)
    n = len(examples)
    if model.recipe.augment:
        augment = choose_augmentation(model.recipe.augmentation, classifier.kind.name)
        examples = augment(examples[np.resize(rng.permutation(n), _VECTORS)], torch_rng(rng))

    # The repeats are no new evidence, so the number of examples bounds the density's size.
    limits = replace(
        JOINT_FIT,
        max_components=min(JOINT_FIT.max_components, 1 + n // _EXAMPLES_PER_COMPONENT),
        max_rank=min(JOINT_FIT.max_rank, 1 + n // _EXAMPLES_PER_FACTOR),
    )
    vectors = classifier.joint_vectors(classifier.extractor.prepare(examples), joint.feature_scale)
    # A few examples understate their class's spread and misplace its mean.
    mixture = at_least_noise(fit_mixture(vectors.cpu(), limits, rng), (1 + _DOUBT / n) * _usual_noise(joint))
    return _with_density(model, mixture, frames, label)


def _usual_noise(joint: JointDensities) -> float:
    """The median of the classes' mean noise variances."""
    return float(
        np.median([np.average(m.noise_variances, weights=m.weights) for m in joint.densities.mixtures])
    )


def _with_density(model: Model, mixture: Mixture, frames: Rows, label: Any) -> Model:
    """A copy of `model` whose last class is `label`, with a joint density that was fitted to `frames`."""
    classifier = copy.deepcopy(model.classifier)
    joint = classifier.joint_densities()
    mixtures = [*joint.densities.mixtures, compact(mixture)]
    classifier.joint = JointDensities(joint.feature_scale, mixtures).to(model.device)
    prior = classifier.log_prior.exp()
    classifier.log_prior = torch.cat([prior, prior.mean(0, keepdim=True)]).log().log_softmax(0)
    return replace(
        model.having_seen(frames),
        classes=[*model.classes, label],
        classifier=classifier,
        origin=replace(model.origin, added=model.origin.added | {str(label): frames.shape[0]}),
    )
