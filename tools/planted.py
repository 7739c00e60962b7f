"""Mixtures of factor analyzers with a known answer, for tests and benchmarks."""

import numpy as np

from rfgrn.mixture.density import Mixture


def planted_mixture(
    rng: np.random.Generator,
    *,
    n_dims: int = 256,
    n_components: int = 20,
    ranks: tuple[int, int] = (3, 12),
    separation: float = 0.3,
) -> Mixture:
    """A random mixture whose components overlap: they differ more in subspace than in mean.

    Each component's factors add a variance of about 1 to every coordinate and its noise 0.15 to 0.35.
    `separation` is the standard deviation of the means' coordinates; `ranks` is inclusive.
    """
    rank = rng.integers(*ranks, size=n_components, endpoint=True)
    used = np.arange(ranks[1]) < rank[:, None]
    scales = used * rng.uniform(0.6, 1.4, used.shape) / np.sqrt(rank.clip(1))[:, None]
    return Mixture(
        weights=rng.dirichlet(np.full(n_components, 10.0)),
        means=separation * rng.standard_normal((n_components, n_dims)),
        loadings=scales[:, None] * rng.standard_normal((n_components, n_dims, ranks[1])),
        noise_variances=rng.uniform(0.15, 0.35, n_components),
    )
