"""What counts as fooling the model, and the losses that lead there."""

from dataclasses import dataclass

import torch
from torch import Tensor

_CLEARANCE = 1e-3  # in score units: a decision won by less could flip back with another batch's rounding


@dataclass(frozen=True, eq=False)
class Goal:
    """Lose each example's label its lead or, if `targeted`, win it the lead, by at least `confidence`.

    Each method takes the scores, of shape (m, n_classes), of the examples `rows`, and returns shape (m,).
    """

    labels: Tensor
    targeted: bool = False
    confidence: float = 0.0

    def margin(self, scores: Tensor, rows: Tensor) -> Tensor:
        """The gap between the label and its best rival, positive where the model is fooled.

        Scores of NaN name no class, so they lose the label its lead, and never win it.
        """
        own, rivals = self._split(scores, rows)
        return self._towards((rivals.amax(1) - own).masked_fill(scores.isnan().any(1), torch.inf))

    def log_odds(self, scores: Tensor, rows: Tensor) -> Tensor:
        """The log odds between the label and all rivals together.

        Cross-entropy is the softplus of this, so the two gradients point the same way, but this one
        keeps its size where the softmax saturates.
        """
        own, rivals = self._split(scores, rows)
        return self._towards(rivals.logsumexp(1) - own)

    def excess(self, margin: Tensor) -> Tensor:
        """How far a margin is past the goal: positive once the attack may stop."""
        return margin - (self.confidence + _CLEARANCE)

    def is_met(self, margin: Tensor) -> Tensor:
        """Whether an attack may stop at each margin."""
        return self.excess(margin) > 0

    def _split(self, scores: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        labels = self.labels[rows, None]
        return scores.gather(1, labels)[:, 0], scores.scatter(1, labels, -torch.inf)

    def _towards(self, deficit: Tensor) -> Tensor:
        return -deficit if self.targeted else deficit
