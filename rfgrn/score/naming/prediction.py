"""From a posterior over classes to a label: a class, a family, or "unknown"."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from rfgrn.radio.names import UNKNOWN, family
from rfgrn.radio.parameters.measurement import Measurement

SURE_CLASS, _SURE_FAMILY = 0.6, 0.75
_LEAST_CONFIDENCE = 0.35  # if no family reaches this, the densities fit it all equally badly
_RUNNERS_UP = 3


@dataclass(frozen=True)
class Prediction:
    """The class predicted for a transmission.

    Attributes
    ----------
    label : str
        A class, a family if only that is sure, or "unknown".
    confidence : float
        The probability that `label` is right. An unknown signal claims nothing, and has 0.
    runners_up : tuple of (str, float)
        The most probable classes but `label`.
    measurement : Measurement
        Its symbol rate and other parameters.
    """

    label: str
    family: str
    confidence: float
    runners_up: tuple[tuple[str, float], ...]
    measurement: Measurement = field(default_factory=Measurement)


def prediction_from(
    posterior: dict[str, float],
    *,
    is_unknown: bool = False,
    is_unlike: bool = False,
    family: Callable[[str], str] = family,
) -> Prediction:
    """The most that a posterior supports: the class, or else its family, or else "unknown".

    The posterior may have a share for "unknown". Another may bear a family's name, for its members
    that have no class. A signal that `is_unlike` its class gets at most its family. `family` gives the
    family of each name.
    """
    ranked = sorted(posterior.items(), key=lambda entry: -entry[1])
    families: defaultdict[str, float] = defaultdict(float)
    for name, probability in ranked:
        families[family(name)] += probability
    families.pop(UNKNOWN, None)  # classes with names of the user's own have nothing in common

    label, confidence = ranked[0]
    kind, likeliest = family(label), max(families, key=families.__getitem__, default=UNKNOWN)
    share = families.get(likeliest, 0.0)
    is_unsure = confidence < min(SURE_CLASS, share) and (share >= _SURE_FAMILY or likeliest != kind)
    if is_unsure or (is_unlike and likeliest == kind) or (label == likeliest and share > confidence):
        label, kind, confidence = likeliest, likeliest, share
    if is_unknown or label == UNKNOWN or max(confidence, share) < _LEAST_CONFIDENCE:
        label, kind, confidence = UNKNOWN, UNKNOWN, 0.0
    runners_up = tuple(entry for entry in ranked if entry[0] not in (label, UNKNOWN))[:_RUNNERS_UP]
    return Prediction(label, kind, min(confidence, 1.0), runners_up)
