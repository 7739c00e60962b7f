"""Quantiles of a vector without NaN. NumPy's own take several times as long as a whole sort."""

import numpy as np


def quantile(values: np.ndarray, share: float) -> float:
    """The value that `share` of `values` lie under, interpolated as `np.quantile` does."""
    ordered, place = np.sort(values), share * (len(values) - 1)
    below, above = float(ordered[int(place)]), float(ordered[min(int(place) + 1, len(values) - 1)])
    return below + place % 1 * (above - below)


def median(values: np.ndarray) -> float:
    """The middle value, or the mean of the middle two."""
    return quantile(values, 0.5)
