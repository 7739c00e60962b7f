"""Sets that are published as a training part and a test part."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rfgrn.errors import InputError


class Part(NamedTuple):
    """Examples and their labels, as a file holds them."""

    x: np.ndarray
    y: np.ndarray
    is_test: bool


def joined(parts: Sequence[Part]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Examples, labels and `given_test`, training parts first. One side alone marks no test set."""
    parts = sorted(parts, key=lambda part: part.is_test)
    for part in parts:
        if len(part.x) != len(part.y):
            raise InputError(f"has {len(part.y):,} labels for {len(part.x):,} examples; give one for each")
    if len({(part.x.shape[1:], part.x.dtype.kind, part.x.dtype == np.uint16) for part in parts}) > 1:
        raise InputError("has parts that differ in the size or type of their examples; make them alike")
    given_test = np.concatenate([np.full(len(part.y), part.is_test) for part in parts])
    return (
        np.concatenate([part.x for part in parts]),
        np.concatenate([part.y for part in parts]),
        given_test if parts[0].is_test != parts[-1].is_test else None,
    )
