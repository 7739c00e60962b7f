"""Whether an external model's outputs mean what they are taken to."""

import numpy as np

from rfgrn.errors import InputError
from rfgrn.rivals.probing import better_order

# A model is guessing if it beats the best constant answer neither by this factor nor by this much.
_GUESSING, _LEAST_GAIN = 1.5, 0.1
# Even random weights sort signals into kinds, so some order fits them better. Only training gains this much.
_TRAINED_GAIN = 0.5


def label_caveats(
    name: str,
    classes: tuple[str, ...],
    truth: np.ndarray,
    answers: np.ndarray,
    examples: str,
    *,
    stated: bool,
) -> list[str]:
    """Caveats, from the outputs that won and those that should have, or -1 where none should.

    Raises
    ------
    InputError
        If nobody `stated` the order of the classes, and in another the model is plainly a trained model.
    """
    truth, answers = truth[truth >= 0], answers[truth >= 0]
    if not len(truth):
        return []
    right, constant, found = np.mean(answers == truth), np.bincount(truth).max() / len(truth), []
    if (order := better_order(truth, answers, len(classes))) is not None:
        reordered = np.mean(order[answers] == truth)
        evidence = (
            f"{right:.0%} of a sample is right, and {reordered:.0%} would be "
            f"in the order {','.join(classes[k] for k in order)}"
        )
        if not stated and reordered > constant + _TRAINED_GAIN:
            raise InputError(
                f"its outputs do not follow the data's order of classes: {evidence}; "
                "name them in the order that it was trained in, with --classes or Rival(classes=...)"
            )
        found.append(f"The classes of {name} may be in the wrong order: {evidence}.")
        right = reordered
    if right < min(_GUESSING * constant, constant + _LEAST_GAIN):
        found.append(f"{name} does little better than a guess: it may expect {examples} at another scale.")
    return found
