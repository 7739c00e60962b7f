"""A trained model: the classifier, and all that its file holds beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rfgrn.data.profile import MIN_LENGTH
from rfgrn.data.rows import Rows
from rfgrn.errors import InputError
from rfgrn.grn.batches import map_frames
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.recipe import Recipe

MAX_LENGTH = 1 << 16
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


@dataclass(eq=False)
class Model:
    """A GRN or a softmax baseline. `rfgrn.GRN` is its scikit-learn face.

    Attributes
    ----------
    classes : list
        The label of each of the classifier's outputs.
    validation_densities : ndarray
        `log_density` of the validation frames, in ascending order; empty without a MAP head.
    seen : ndarray of uint64
        The digests of the frames that it learned from, so that no test is run on them.
    """

    classes: list[Any]
    recipe: Recipe
    classifier: Classifier
    validation_densities: np.ndarray
    seen: np.ndarray
    origin: Origin

    @property
    def device(self) -> torch.device:
        """Where it computes."""
        return self.classifier.log_prior.device

    def log_density(self, x: Rows) -> np.ndarray:
        """`Classifier.log_density` of each frame."""
        return map_frames(self.classifier.log_density, x, self.device).numpy()

    def is_unknown(self, x: Rows, false_alarm: float) -> np.ndarray:
        """Whether each frame's density is lower than all but a share `false_alarm` of known frames'.

        This is a split conformal test against the validation frames.
        """
        log_density, n = self.log_density(x), len(self.validation_densities)
        if not 1 / (n + 1) <= false_alarm < 1:
            raise InputError(
                f"false_alarm is {false_alarm}; give a rate under 1 and of at least {1 / (n + 1):.2g}, "
                f"the least that this model's {n:,} validation frames can vouch for"
            )
        return (1 + np.searchsorted(self.validation_densities, log_density, side="right")) / (
            n + 1
        ) <= false_alarm


def check_length(length: int, source: str) -> None:
    """Refuse frames that no model takes."""
    if not MIN_LENGTH <= length <= MAX_LENGTH:
        raise InputError(
            f"{source}: frames have {length:,} samples; cut frames of {MIN_LENGTH} to {MAX_LENGTH:,}"
        )
