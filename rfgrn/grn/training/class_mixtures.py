"""One density a class. The fits are independent, so ranks and workers share them out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from rfgrn.checkpoint import Checkpoint
from rfgrn.data.batches import map_frames
from rfgrn.data.rows import select
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.densities import fit_seconds, from_tensors, mixture_task, to_tensors
from rfgrn.grn.recipe import Recipe
from rfgrn.grn.training.context import TrainingContext, torch_rng
from rfgrn.mixture.density import Mixture


def class_mixtures(
    run: TrainingContext,
    stage: str,
    classifier: Classifier,
    to_vectors: Callable[[Tensor], Tensor],
    settings: Recipe,
) -> list[Mixture]:
    """Densities of `to_vectors` of the prepared examples, fitted with the density settings of `settings`."""
    if not run.recipe.augment_densities:
        run = replace(run, recipe=replace(run.recipe, augment=False))
    labels = {f"{stage} {label}": label for label in range(len(run.training.classes))}

    def vectors(rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        frames, generator = select(run.training.x, rows), torch_rng(rng)
        return map_frames(
            lambda x: to_vectors(run.prepared(classifier, run.augmented(x, generator))), frames, run.device
        )

    def task(name: str) -> Callable[[], Mixture]:
        rng = run.rng(stage, labels[name])
        rows = rng.permutation(np.flatnonzero(run.training.y == labels[name]))[: settings.density_examples]
        return mixture_task(vectors(rows, rng), settings, rng)

    n_dims = vectors(np.arange(1), run.rng(stage)).shape[1]
    seconds = fit_seconds(min(len(run.training) // len(labels), settings.density_examples), n_dims, settings)

    def fits(names: Sequence[str]) -> Iterator[Mixture]:
        run.progress(stage, 0, len(labels), "")
        for done, mixture in enumerate(
            run.workers.run(names, task, _Kept(run.checkpoint), seconds=seconds), 1
        ):
            yield mixture
            if done < len(names):
                run.progress(stage, done * run.process_group.size, len(labels), "")

    mixtures = run.process_group.shared(fits, list(labels))
    run.progress(stage, len(labels), len(labels), f"{sum(len(m.weights) for m in mixtures)} components")
    return mixtures


@dataclass(frozen=True)
class _Kept:
    """Finished fits, in a checkpoint."""

    checkpoint: Checkpoint

    def load(self, name: str) -> Mixture | None:
        tensors = self.checkpoint.load(name)
        return None if tensors is None else from_tensors(tensors)

    def save(self, name: str, mixture: Mixture) -> None:
        self.checkpoint.save(name, to_tensors(mixture))
