"""A run of IQ samples that may be too long for memory."""

from typing import Protocol

import numpy as np


class Samples(Protocol):
    """A complex64 vector, or anything that reads one slice of such a vector at a time, from any thread."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> np.ndarray:
        """The samples of a slice without a step, as complex64. The caller must not change them."""
