"""Adding a class from a few examples: one more density, and no change to the network."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from rfgrn.data.rows import Rows
from rfgrn.grn.batches import as_tensor
from rfgrn.grn.densities import at_least_noise, compact, fit_mixture
from rfgrn.grn.joint import JOINT_FIT, JointDensities
from rfgrn.grn.model import Model
from rfgrn.grn.run import torch_rng
from rfgrn.mixture.density import Mixture

_VECTORS = 1024  # few examples are repeated, augmented anew each time, up to this many
_EXAMPLES_PER_COMPONENT = 20
_EXAMPLES_PER_FACTOR = 3
_DOUBT = 20  # with this many examples, the new class's noise is at least twice the known classes'


@torch.no_grad()
def with_class(model: Model, frames: np.ndarray, label: Any, *, seed: int) -> Model:
    """A copy of `model` whose last class is `label`, with the mean prior of the others."""
    rng, classifier = np.random.default_rng(seed), model.classifier
    joint = classifier.joint_densities()
    chosen = as_tensor(frames[rng.permutation(len(frames))[:_VECTORS]], model.device)
    examples = classifier.windows(chosen).flatten(0, 1)
    n = len(examples)
    if model.recipe.augment:
        augment = classifier.inputs.augmentations[model.recipe.augmentation]
        examples = augment(examples[np.resize(rng.permutation(n), _VECTORS)], torch_rng(rng))

    # The repeats are no new evidence, so the number of examples bounds the density's size.
    limits = replace(
        JOINT_FIT,
        max_components=min(JOINT_FIT.max_components, 1 + n // _EXAMPLES_PER_COMPONENT),
        max_rank=min(JOINT_FIT.max_rank, 1 + n // _EXAMPLES_PER_FACTOR),
    )
    vectors = classifier.joint_vectors(classifier.reader.read(examples), joint.feature_scale)
    # A few examples understate their class's spread and misplace its mean.
    mixture = at_least_noise(fit_mixture(vectors.cpu(), limits, rng), (1 + _DOUBT / n) * usual_noise(joint))
    return with_density(model, mixture, frames, label)


def usual_noise(joint: JointDensities) -> float:
    """The median of the classes' mean noise variances."""
    return float(
        np.median([np.average(m.noise_variances, weights=m.weights) for m in joint.densities.mixtures])
    )


def with_density(model: Model, mixture: Mixture, frames: Rows, label: Any) -> Model:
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
