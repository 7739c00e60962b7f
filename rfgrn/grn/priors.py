"""Class priors: as users give them, and as unlabelled data suggests them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from rfgrn.errors import InputError
from rfgrn.radio.names import canonical_name

Priors = Mapping[Any, float] | ArrayLike | str


def prior_vector(priors: Priors, classes: list[Any]) -> np.ndarray:
    """Probabilities in the order of `classes`, from "uniform", weights in that order, or a mapping.

    A mapping takes any spelling of a name, and gives no weight to the classes that it leaves out.
    """
    remedy = f"give 'uniform', or a weight of 0 or more for each of {', '.join(map(str, classes))}"
    if isinstance(priors, str) and priors.lower() == "uniform":
        priors = [1.0] * len(classes)
    elif isinstance(priors, Mapping):
        given = {canonical_name(str(name)): weight for name, weight in priors.items()}
        if len(given) < len(priors):
            raise InputError("priors name one class twice; give each class once")
        priors = [given.pop(canonical_name(str(name)), 0.0) for name in classes]
        if given:
            raise InputError(f"priors name {next(iter(given))!r}, which the model does not know; {remedy}")
    try:
        weights = np.array(priors, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"priors are {priors!r}; {remedy}") from error
    if weights.shape != (len(classes),) or weights.min() < 0 or not 0 < weights.sum() < np.inf:
        raise InputError(f"priors are {weights.tolist()}; {remedy}")
    return weights / weights.sum()


def most_likely_priors(log_likelihood: np.ndarray) -> np.ndarray:
    """The class shares that best explain unlabelled examples, by EM (Saerens et al. 2002).

    Each class gets one imaginary example, so that none is ruled out.
    """
    likelihood = softmax(log_likelihood.astype(float), axis=1)
    n, n_classes = likelihood.shape
    priors = np.full(n_classes, 1 / n_classes)
    for _ in range(1000):
        counts = priors * (1 / (likelihood @ priors) @ likelihood)
        priors, previous = (counts + 1) / (n + n_classes), priors
        if np.abs(priors - previous).max() < 1e-6:
            break
    return priors
