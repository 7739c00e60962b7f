"""Adding the classes of a data set to a model, which keeps its own."""

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.screening import usable
from rfgrn.errors import InputError
from rfgrn.grn.model import Model
from rfgrn.grn.new_class import with_class
from rfgrn.radio.names import canonical_name


def with_classes(model: Model, data: Dataset, *, seed: int = 0) -> tuple[Model, list[str]]:
    """A copy of `model` with each class of `data` that it lacks, and notes on what was done."""
    data = usable(data)
    known = {canonical_name(str(name)).casefold() for name in model.classes}
    old = [name for name in data.classes if canonical_name(name).casefold() in known]
    if len(old) == len(data.classes):
        raise InputError(f"{data.name}: the model has all of its classes already; rename them, or fine-tune")
    notes = [f"The model has {', '.join(old)} already, so those frames were not used."] if old else []
    for label, name in enumerate(data.classes):
        if name not in old:
            model = with_class(model, data.x[np.flatnonzero(data.y == label)], name, seed=seed)
    return model, notes
