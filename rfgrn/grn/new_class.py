"""Adding a class from a few examples: two more densities, and no change to the network."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rfgrn.data.dataset import digests
from rfgrn.grn.augment import augment
from rfgrn.grn.batches import as_tensor
from rfgrn.grn.classifier import windows
from rfgrn.grn.densities import fit_mixture
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.model import Model
from rfgrn.grn.training import torch_rng

_VECTORS = 1024  # few examples are repeated, augmented anew each time, up to this many
_EXAMPLES_PER_COMPONENT = 20
_EXAMPLES_PER_FACTOR = 3
_DOUBT = 20


@torch.no_grad()
def with_class(model: Model, frames: np.ndarray, label: Any, *, seed: int) -> Model:
    """A copy of `model` whose last class is `label`, with the mean prior of the others."""
    inputs, head = model.classifier.densities()
    rng, classifier = np.random.default_rng(seed), copy.deepcopy(model.classifier)
    examples = windows(
        as_tensor(frames[rng.permutation(len(frames))[:_VECTORS]], model.device), classifier.length
    )
    examples = examples.flatten(0, 1)
    n = len(examples)
    if model.recipe.augment:
        examples = augment(examples[np.resize(rng.permutation(n), _VECTORS)], torch_rng(rng))
    # The repeats are no new evidence, so the number of examples bounds the density's size.
    recipe = replace(
        model.recipe,
        max_components=min(model.recipe.max_components, 1 + n // _EXAMPLES_PER_COMPONENT),
        max_rank=min(model.recipe.max_rank, 1 + n // _EXAMPLES_PER_FACTOR),
    )

    def extended(
        densities: ClassDensities, to_vectors: Callable[[Tensor], Tensor], doubt: float
    ) -> ClassDensities:
        mixture = fit_mixture(to_vectors(examples).cpu(), recipe, rng)
        floor = doubt * np.median([known.weights @ known.noise_variances for known in densities.mixtures])
        mixture = replace(mixture, noise_variances=np.maximum(mixture.noise_variances, floor))
        return ClassDensities([*densities.mixtures, mixture]).to(model.device)

    # A few examples understate their class's spread, so it is made no tighter than the known classes.
    # Their input densities, unlike the head, have no noise floor to allow for a poorly known mean.
    classifier.head = extended(head, classifier.embed, doubt=1)
    classifier.input_densities = extended(inputs, classifier.input_vector, doubt=1 + _DOUBT / n)
    prior = classifier.log_prior.exp()
    classifier.log_prior = torch.cat([prior, prior.mean(0, keepdim=True)]).log().log_softmax(0)
    return replace(
        model,
        classes=[*model.classes, label],
        classifier=classifier,
        seen=np.union1d(model.seen, digests(frames)),
        origin=replace(model.origin, added=model.origin.added | {str(label): len(frames)}),
    )
