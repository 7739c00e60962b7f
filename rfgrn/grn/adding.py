"""Adding the classes of a data set to a model, which keeps its own."""

from functools import partial

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.kinds import kind_of
from rfgrn.data.screening import usable
from rfgrn.data.variants import evenly, varied
from rfgrn.errors import InputError
from rfgrn.grn.batches import map_frames
from rfgrn.grn.densities import at_least_noise, fit_mixture
from rfgrn.grn.joint import JOINT_FIT
from rfgrn.grn.model import MAX_CLASSES, Model
from rfgrn.grn.new_class import usual_noise, with_class, with_density
from rfgrn.mixture.density import Mixture
from rfgrn.radio.names import canonical_name

_VARIANTS = 600
_NOISE_FLOOR = 0.15  # of the known classes' usual noise, which is about that of their tightest components


def with_classes(model: Model, data: Dataset, *, seed: int = 0) -> tuple[Model, list[str]]:
    """A copy of `model` with each class of `data` that it lacks, and notes on what was done."""
    data = usable(data)
    model.classifier.require(kind_of(data.x.shape[1:]), data.name)
    if data.tuned != model.origin.tuned:
        mine, its = ("recordings", "ready-cut frames")[:: 1 if data.tuned else -1]
        raise InputError(f"{data.name}: holds {mine}, but the model learned from {its}; fine-tune it instead")
    known = {_spelling(name) for name in model.classes}
    old = [name for name in data.classes if _spelling(name) in known]
    if len(old) == len(data.classes):
        raise InputError(f"{data.name}: the model has all of its classes already; give them new names")
    if len(model.classes) + len(data.classes) - len(old) > MAX_CLASSES:
        raise InputError(f"{data.name}: would take the model past {MAX_CLASSES:,} classes; add fewer")

    for label, name in enumerate(data.classes):
        if name in old:
            continue
        examples = data.subset(np.flatnonzero(data.y == label))
        if data.tuned:
            model = with_density(model, _burst_density(model, examples, seed), examples.x, name)
        else:
            model = with_class(model, examples.x[:], name, seed=seed)
    unused = f"The model has {', '.join(map(str, old))} already, so those frames were not used."
    return model, [unused] if old else []


def _spelling(name: object) -> str:
    return canonical_name(str(name)).casefold()


def _burst_density(model: Model, examples: Dataset, seed: int) -> Mixture:
    """The joint density of a few bursts' variants.

    A new class is often one device of a known modulation, and wins its own signals by being the tighter.
    """
    rng, classifier = np.random.default_rng(seed), model.classifier
    joint = classifier.joint_densities()
    variants = varied(examples, evenly(examples, _VARIANTS, rng), rng)
    to_vectors = partial(classifier.joint_vectors, feature_scale=joint.feature_scale)
    vectors = map_frames(partial(classifier.per_window, to_vectors), variants.x, model.device)
    return at_least_noise(fit_mixture(vectors, JOINT_FIT, rng), _NOISE_FLOOR * usual_noise(joint))
