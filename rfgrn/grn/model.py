"""A trained model: the classifier, and all that its file holds beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rfgrn.data.rows import Rows
from rfgrn.grn.batches import map_frames
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.familiarity import Familiarity
from rfgrn.grn.recipe import Recipe
from rfgrn.grn.symbol_length import USUAL_SAMPLES_PER_SYMBOL

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Origin:
    """What a model was trained on, and by which release."""

    data: str
    description: str
    frames: int
    snr_db: list[float] | None  # lowest and highest
    seed: int
    release: str
    added: dict[str, int]  # the classes added since, and from how many frames
    samples_per_symbol: float | None = USUAL_SAMPLES_PER_SYMBOL  # None if `tuned`; unused for images

    @property
    def tuned(self) -> bool:
        """Whether the model expects signals as `rfgrn.radio.tuning.cut_frames` gives them by default."""
        return self.samples_per_symbol is None


@dataclass(eq=False)
class Model:
    """A GRN or a softmax baseline. `rfgrn.GRN` is its scikit-learn face.

    Attributes
    ----------
    classes : list
        The label of each of the classifier's outputs.
    familiarity : Familiarity or None
        None without a MAP head.
    seen : ndarray of uint64
        The digests of the frames that it learned from, so that no test is run on them.
    """

    classes: list[Any]
    recipe: Recipe
    classifier: Classifier
    familiarity: Familiarity | None
    seen: np.ndarray
    origin: Origin

    @property
    def device(self) -> torch.device:
        """Where it computes."""
        return self.classifier.log_prior.device

    def log_density(self, x: Rows) -> np.ndarray:
        """`Classifier.log_density` of each frame."""
        return map_frames(self.classifier.log_density, x, self.device).numpy()
