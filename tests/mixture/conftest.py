import numpy as np
import pytest

from tools.planted import planted_mixture


@pytest.fixture(scope="session")
def plant():
    """plant(n, ...) gives a true mixture, n training points and 2,000 held-out ones."""

    def draw(n, *, seed=0, n_dims=48, n_components=5, ranks=(1, 6), **options):
        rng = np.random.default_rng(seed)
        truth = planted_mixture(rng, n_dims=n_dims, n_components=n_components, ranks=ranks, **options)
        return truth, truth.sample(n, rng)[0], truth.sample(2000, rng)[0]

    return draw
