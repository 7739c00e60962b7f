"""Finding what lies near a span of time without looking at everything."""

from collections import defaultdict

import numpy as np

_A_CELL = 16  # items, if they were spread evenly


class Timeline:
    """Numbered spans in a capture of `length` samples, filed under the cells of time that they touch."""

    def __init__(self, length: int, expected: int) -> None:
        self._length, self._cell = length, length * _A_CELL / max(expected, 1)
        self._filed: defaultdict[int, set[int]] = defaultdict(set)

    def add(self, number: int, start: float, stop: float) -> None:
        """File a span. One that has grown may be filed again."""
        for cell in self._cells(start, stop):
            self._filed[cell].add(number)

    def near(self, start: float, stop: float) -> np.ndarray:
        """The numbers, in order, of all spans that touch this one, and of a few more."""
        return np.array(sorted(set().union(*(self._filed[cell] for cell in self._cells(start, stop)))), int)

    def _cells(self, start: float, stop: float) -> range:
        return range(int(max(start, 0) / self._cell), int(min(stop, self._length) / self._cell) + 1)
