"""The geometry of a fitted mixture: coordinates in its subspaces and projections onto them."""

import numpy as np
from scipy.linalg import orth

from rfgrn.mixture.density import Mixture, row_blocks


def latent_coordinates(mixture: Mixture, x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """E[w | x, t] = (LᵀL + I/α)⁻¹ Lᵀ (x − μ), (n, K), for rows x and their components t."""
    rank = mixture.loadings.shape[2]
    coordinates = np.zeros((len(x), rank))
    for t in np.unique(labels):
        loadings = mixture.loadings[t]
        gain = np.linalg.solve(loadings.T @ loadings + mixture.noise_variances[t] * np.eye(rank), loadings.T)
        coordinates[labels == t] = (x[labels == t] - mixture.means[t]) @ gain.T
    return coordinates


def project(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    """The closest point, (n, N), to each row of x on any of the subspaces μ_t + span(L_t)."""
    bases = [orth(loadings) for loadings in mixture.loadings]
    closest = np.empty(x.shape)
    for block, out in zip(row_blocks(x), row_blocks(closest), strict=True):
        least = np.full(len(block), np.inf)
        for mean, basis in zip(mixture.means, bases, strict=True):
            residual = block - mean
            residual -= residual @ basis @ basis.T
            distance = np.vecdot(residual, residual)
            closer = distance <= least
            out[closer], least[closer] = block[closer] - residual[closer], distance[closer]
    return closest
