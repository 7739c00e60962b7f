"""Getting a model ready to name signals. Only this step needs torch, which is slow to import."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rfgrn.errors import InputError
from rfgrn.radio.box import Box
from rfgrn.radio.samples import Samples

if TYPE_CHECKING:
    from rfgrn.grn.model import Model
    from rfgrn.score.pooling import Naming

Namer = Callable[[Samples, Sequence[Box]], "list[Naming]"]


def load_namer(model: Any, device: str | None) -> Namer:
    """`name_signals` with its model: a fitted `rfgrn.GRN`, a model file, or the shipped one for None."""
    from rfgrn.data.kinds import FRAMES
    from rfgrn.grn.model_file import read_model
    from rfgrn.score.naming import name_signals

    if model is None:
        loaded = _shipped(device)
    elif isinstance(model, str | os.PathLike):
        loaded = read_model(model, device)
    elif hasattr(model, "model_"):
        loaded = model.current_model()
    else:
        raise InputError(
            f"model is a {type(model).__name__} that names nothing; give a fitted GRN or its file"
        )
    loaded.classifier.require(FRAMES, "the capture")
    return partial(name_signals, model=loaded)


@cache
def _shipped(device: str | None) -> Model:
    from rfgrn.grn.model_file import read_model

    return read_model(None, device)
