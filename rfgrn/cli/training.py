"""Training into model files, as ``train`` and ``sweep`` both do."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rfgrn.data.dataset import Dataset
from rfgrn.grn.algorithm import train
from rfgrn.grn.checkpoint import discard_checkpoints
from rfgrn.grn.model import Model
from rfgrn.grn.model_file import write_model
from rfgrn.grn.recipe import Recipe
from rfgrn.progress import Printer, prefixed


@contextmanager
def trained(
    data: Dataset, recipes: Mapping[Path, Recipe], *, seed: int, device: str | None
) -> Iterator[dict[str, Model]]:
    """Train and save a model for each path, and yield them by name.

    The checkpoints in ``PATH.resume`` stay until the block has finished, so a command that is
    interrupted after its training does not train again either.
    """
    folders, models = {path: path.with_name(f"{path.name}.resume") for path in recipes}, {}
    for path, recipe in recipes.items():
        progress = prefixed(Printer(), path.stem)
        model = train(data, recipe, seed=seed, device=device, checkpoint_dir=folders[path], progress=progress)
        write_model(model, path)
        models[path.stem] = model
    yield models
    for folder in folders.values():
        discard_checkpoints(folder)
