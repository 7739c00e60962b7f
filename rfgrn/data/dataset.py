"""The labelled-vector data set that everything downstream consumes."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np


class Rows(Protocol):
    """Examples on axis 0: a NumPy array, or a view of a file that reads rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        """The given rows, in the given order, as float32."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled examples.

    Attributes
    ----------
    x : Rows of shape (n, 2, length)
        IQ frames, I then Q. ``x[:]`` is always an array.
    y : ndarray of shape (n,)
        Indices into `classes`.
    classes : tuple of str
    snr_db : ndarray of shape (n,), optional
        The SNR label of each frame.
    groups : ndarray of shape (n,), optional
        Frames with the same number share samples or a recording, and are never split apart.
    name : str
        The file's name, without its folder.
    description : str
        What kind of set this is, such as "RadioML 2016 layout".
    notes : tuple of str
        What a reader of results should know, such as frames that were left out.
    """

    x: Rows
    y: np.ndarray
    classes: tuple[str, ...]
    snr_db: np.ndarray | None = None
    groups: np.ndarray | None = None
    name: str = "arrays"
    description: str = ""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    @property
    def labels(self) -> np.ndarray:
        """The class name of each example."""
        return np.asarray(self.classes)[self.y]

    def subset(self, rows: np.ndarray) -> Self:
        """The given rows, with the same class list."""
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            snr_db=None if self.snr_db is None else self.snr_db[rows],
            groups=None if self.groups is None else self.groups[rows],
        )
