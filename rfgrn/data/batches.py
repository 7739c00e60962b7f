"""Joining what a function gives batch by batch."""

from collections.abc import Callable, Iterable
from typing import cast

from torch import Tensor

type Result = Tensor | tuple[Tensor, ...]  # a tensor or a named tuple of them, with a row for each example


def map_fields[T: Result](function: Callable[..., Tensor], first: T, *others: T) -> T:
    """`function` of some tensors, or of the corresponding fields of some named tuples."""
    if isinstance(first, Tensor):
        return cast(T, function(first, *others))
    return type(first)(*map(function, first, *others, strict=True))


def join_batches[T: Result](results: Iterable[T], n_rows: int) -> T:
    """The results of one or more batches, joined along axis 0.

    Each is copied as it comes. Kept apart, they would pin the freed activations between them in the heap.
    """
    start = 0
    for result in results:
        if not start:
            joined = map_fields(lambda values: values.new_empty(n_rows, *values.shape[1:]), result)
        stop = start + len(result if isinstance(result, Tensor) else result[0])
        map_fields(lambda whole, part: whole[start:stop].copy_(part), joined, result)  # noqa: B023
        start = stop
    return joined
