"""A first guess at how one component's points fall into two kinds.

The kinds may differ in position, in subspace or in spread. Cuts of each sort are tried together in a
model that is cheap and too small to overfit: on each side, a Gaussian that is diagonal in the parent's
leading axes and isotropic in the rest.
"""

import numpy as np

from rfgrn.mixture.variational.points import Points
from rfgrn.mixture.variational.posterior import Posterior
from rfgrn.mixture.variational.state import Model

_CUTS_OF_A_KIND = 4
_ALIGNED = 0.6  # of the mean alignment with a seed; points from another subspace fall well below it
_OUTLIER_SHARES = (0.5, 0.1, 0.01)
_MIN_SIDE = 3
_REFINEMENTS = 3


def _candidates(white: np.ndarray, oddness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Masks, (cuts, m): by the sign of an axis, by alignment with a random point, and by oddness."""
    alignment = np.abs(white[rng.integers(len(white), size=_CUTS_OF_A_KIND)] @ white.T)
    limits = np.sort(oddness)[[-1 - max(int(share * len(white)), _MIN_SIDE) for share in _OUTLIER_SHARES]]
    return np.vstack(
        [
            white.T[:_CUTS_OF_A_KIND] > 0,
            alignment > _ALIGNED * alignment.mean(1, keepdims=True),
            oddness > limits[:, None],
        ]
    )


def _fit_sides(sums: np.ndarray, n_rest: int) -> tuple[np.ndarray, np.ndarray]:
    """Gaussians from sums of the features (1, z, z², mean square of the rest), one for each row.

    Returns each one's maximised log-likelihood and the coefficients of its log joint in the features.
    """
    masses = sums[:, :1]
    moments = sums / masses
    middle = moments.shape[1] // 2
    means, squares = moments[:, 1:middle], moments[:, middle:-1]
    variances, rest = squares - means**2, moments[:, -1:]
    log_scale = np.log(masses) - (np.log(variances).sum(1, keepdims=True) + n_rest * np.log(rest)) / 2
    slopes = means / variances
    constant = log_scale - (slopes * means).sum(1, keepdims=True) / 2
    return (masses * log_scale)[:, 0], np.hstack([constant, slopes, -0.5 / variances, -0.5 * n_rest / rest])


def best_cut(points: Points, weights: np.ndarray, parent: Posterior, model: Model) -> np.ndarray:
    """A mask over the parent's points, true on the less typical side."""
    scatter = parent.scatter
    axes = scatter.axes[:, : parent.rank + 1]
    n_axes, n_rest = axes.shape[1], points.n_dims - axes.shape[1]
    coordinates, distances = points.project(scatter.mean, axes)
    white = coordinates / np.sqrt(np.maximum(scatter.energies[:n_axes] / scatter.mass, 1 / parent.precision))
    rest = np.maximum(distances - np.vecdot(coordinates, coordinates), 0) * (parent.precision / n_rest)
    oddness = np.vecdot(white, white) + n_rest * rest

    features = np.column_stack([np.ones(len(rest)), white, white**2, rest])
    weighted = features * weights[:, None]
    whole = weighted.sum(0)
    typical = np.repeat([1.0, 0, 1, 1], [1, n_axes, n_axes, 1]) / points.n_dims  # keeps an empty side finite
    cuts = _candidates(white, oddness, model.rng)
    for refinements_left in reversed(range(_REFINEMENTS + 1)):
        inside = cuts.astype(float) @ weighted
        sums = np.vstack([inside, whole - inside, whole]) + typical
        fit, coefficients = _fit_sides(sums, n_rest)
        if refinements_left:
            cuts = (coefficients[: len(cuts)] - coefficients[len(cuts) : -1]) @ features.T > 0

    gain = fit[:-1].reshape(2, -1).sum(0) - fit[-1] - 2 * n_axes  # less what chance alone would give
    # Where every cut loses, the one that moves fewest points loses least, so losses count per point.
    smaller = sums[:-1, 0].reshape(2, -1).min(0)
    rating = np.where(gain > 0, gain, gain / smaller)
    cut = cuts[np.where(smaller > _MIN_SIDE - 1, rating, -np.inf).argmax()]
    return cut if (cut - cut.mean()) @ oddness > 0 else ~cut
