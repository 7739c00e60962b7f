"""Runs of true values in one dimension."""

import numpy as np


def runs(mask: np.ndarray, bridge: float = 0) -> np.ndarray:
    """Start and stop of each run of true values, (n_runs, 2), joined across gaps of up to `bridge`."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    return bridged(np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2), bridge)


def bridged(spans: np.ndarray, bridge: float) -> np.ndarray:
    """Ordered `spans`, (n, 2), joined across gaps of up to `bridge`."""
    keep = np.ones(spans.shape, bool)
    keep[1:, 0] = keep[:-1, 1] = spans[1:, 0] - spans[:-1, 1] > bridge
    return spans[keep].reshape(-1, 2)
