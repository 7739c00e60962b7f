"""Teaching a trained model's network other classes."""

import os
from dataclasses import dataclass, replace

import numpy as np
import torch

from rfgrn.data.dataset import Dataset, digests
from rfgrn.data.rows import Joined, Rows
from rfgrn.data.variants import evenly, varied
from rfgrn.grn.algorithm import fit, origin_of, trainable, validation_split
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.model import Model
from rfgrn.grn.recipe import Recipe, choose_recipe
from rfgrn.progress import Progress, silent

_RATE = 0.1  # of the rate that the model was trained at
_VARIANTS = 3000  # for all classes together
_VARIANTS_A_CLASS = (100, 600)  # fewest and most
_VALIDATION_SHARE = 0.3  # of the number for training


def tuning_recipe(start: Model, *, epochs: float | None = None) -> Recipe:
    """The model's own recipe, made short and gentle."""
    name = f"{start.recipe.name.removesuffix(' baseline').removesuffix(' fine-tuned')} fine-tuned"
    rate = start.recipe.learning_rate * (1 if "fine-tuned" in start.recipe.name else _RATE)
    recipe = replace(start.recipe, name=name, head="map", learning_rate=rate, epochs=4, min_steps=60)
    return choose_recipe(recipe, epochs=epochs)


def fine_tune(
    data: Dataset, recipe: Recipe, *, start: Model, seed: int = 0, device: str | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None, progress: Progress = silent,
) -> Model:  # fmt: skip
    """Like `rfgrn.grn.algorithm.train`, but from `start`'s network. Only the classes of `data` remain."""
    data = trainable(data)
    lessons, rows, held_out = _variants(data, seed) if data.tuned else (data, *validation_split(data, seed))
    if lessons.x.shape[2] != start.classifier.length:
        lessons = replace(lessons, x=_Windows(lessons.x, start.classifier))
    model = fit(
        lessons, rows, held_out, recipe, start=start.classifier, seed=seed, device=device,
        checkpoint_dir=checkpoint_dir, progress=progress,
    )  # fmt: skip
    return replace(model, seen=np.union1d(start.seen, digests(data)), origin=origin_of(data, seed))


def _variants(data: Dataset, seed: int) -> tuple[Dataset, np.ndarray, np.ndarray]:
    rng, everything = np.random.default_rng(seed), np.arange(len(data))
    count = int(np.clip(_VARIANTS // len(data.classes), *_VARIANTS_A_CLASS))
    training = varied(data, evenly(data, everything, count, rng), rng)
    validation = varied(
        data, evenly(data, everything, int(_VALIDATION_SHARE * count), rng), rng, boldness=1.5
    )
    y = np.concatenate([training.y, validation.y])
    lessons = Dataset(Joined([training.x, validation.x]), y, data.classes, tuned=True)
    return lessons, *np.split(np.arange(len(y)), [len(training)])


@dataclass(frozen=True, eq=False)
class _Windows:
    """The strongest window of each frame, at the length that a classifier takes."""

    source: Rows
    classifier: Classifier

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.source.shape[:2], self.classifier.length)

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        cut = self.classifier.windows(torch.tensor(self.source[rows]))
        return cut[torch.arange(len(cut)), cut.double().square().sum((2, 3)).argmax(1)].numpy()
