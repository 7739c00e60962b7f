"""Open-set recognition: a split conformal test of a frame's density against the validation frames'."""

from typing import NamedTuple

import numpy as np

from rfgrn.errors import InputError


class OpenSetTest(NamedTuple):
    """The log density of each validation frame, and the class that the model gave it."""

    log_density: np.ndarray
    answer: np.ndarray

    def thresholds(self, false_alarm: float, n_classes: int) -> np.ndarray:
        """For each predicted class, the log density under which a share `false_alarm` of known frames fall.

        One threshold for all would spend its false alarms on the most varied class. It serves only for
        classes with too few validation frames to set their own.
        """
        n = len(self.answer)
        if not 1 / (n + 1) <= false_alarm < 1:
            raise InputError(
                f"false_alarm is {false_alarm}; give a rate under 1 and of at least {1 / (n + 1):.2g}, "
                f"the least that this model's {n:,} validation frames can vouch for"
            )

        def threshold(scores: np.ndarray, otherwise: float) -> float:
            rank = int(false_alarm * (len(scores) + 1))
            return np.sort(scores)[rank - 1] if rank else otherwise

        shared = threshold(self.log_density, self.log_density.min())
        return np.array([threshold(self.log_density[self.answer == k], shared) for k in range(n_classes)])
