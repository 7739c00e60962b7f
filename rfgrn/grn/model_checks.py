"""What a model file must satisfy before anything is built from it. Each check raises ValueError."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from rfgrn.data.reading.checks import check_expansion
from rfgrn.errors import InputError
from rfgrn.grn.familiarity import Familiarity
from rfgrn.mixture.density import Mixture


def expect(condition: object, fault: str) -> None:
    """Raise ValueError with `fault` unless `condition` holds."""
    if not condition:
        raise ValueError(fault)


def from_fields[T](record: type[T], fields: Mapping[str, Any]) -> T:
    """A dataclass from JSON, whose values must be of its fields' types. Missing fields take their default."""
    types = get_type_hints(record)
    for name, value in fields.items():
        if name not in types:
            raise InputError(f"has a setting {name!r:.40} of a later release; upgrade rfgrn to read it")
        expect(conforms(value, types[name]), f"{name} is {value!r:.40}")
    return record(**{k: tuple(v) if get_origin(types[k]) is tuple else v for k, v in fields.items()})


def conforms(value: object, annotation: Any) -> bool:
    """Whether a value of JSON is of a type. Any number will do for another, as it does in Python."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return any(conforms(value, part) for part in parts)
    if origin is tuple:
        return (
            isinstance(value, list)
            and len(value) == len(parts)
            and all(map(conforms, value, parts, strict=True))
        )
    if origin is list:
        return isinstance(value, list) and all(conforms(item, parts[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(conforms(item, parts[1]) for item in value.values())
    if annotation in (str, NoneType):
        return isinstance(value, annotation)
    return isinstance(value, int | float) and not math.isnan(value)


def check_mixtures(mixtures: Sequence[Mixture], stored_bytes: int) -> None:
    """Their arrays must fit together, and not grow far when all are padded to the largest."""
    for mixture in mixtures:
        expect(mixture.loadings.ndim == 3, "a density's loadings lack an axis")
        count, n_dims, rank = mixture.loadings.shape
        shapes = mixture.weights.shape, mixture.means.shape, mixture.noise_variances.shape
        fits = count and n_dims and rank <= n_dims and shapes == ((count,), (count, n_dims), (count,))
        expect(fits, "a density's arrays differ in shape")
        is_positive = mixture.weights.min() >= 0 < mixture.weights.max() and mixture.noise_variances.min() > 0
        expect(is_positive, "a density has a negative weight or variance")
    counts, n_dims, ranks = zip(*(mixture.loadings.shape for mixture in mixtures), strict=True)
    check_expansion(8 * max(sum(counts) * max(n_dims) * max(ranks), len(counts) * max(counts)), stored_bytes)


def check_familiarity(familiarity: Familiarity, n_classes: int) -> None:
    """One density and one class for each validation frame."""
    log_density, answer = familiarity
    fits = answer.ndim == 1 and answer.shape == log_density.shape and len(answer)
    expect(fits and np.isin(answer, range(n_classes)).all(), "its validation frames do not fit its classes")


class NoLargerThan(TorchFunctionMode):
    """Stops the building of a layer of more than `n_values` weights, before it takes any memory.

    The meta device would tell a network's size too, but costs over a second of imports.
    """

    def __init__(self, n_values: int) -> None:
        super().__init__()
        self._n_values = n_values

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.empty:
            size = torch.empty(*args, device="meta").numel()
            expect(size <= self._n_values, "it describes a larger network than it holds")
        return func(*args, **(kwargs or {}))
