import numpy as np
import pytest

from rfgrn.mixture.gibbs.conditionals import Hyper


@pytest.fixture
def hyper():
    """Tight priors with no two values alike, so that a swapped pair shows. The cap on α binds."""
    return Hyper(a=2.0, b=1.3, c=5.0, d=4.0, e=6.0, f=4.5, g=7.0, h=5.5, tau0=1.5, max_alpha=1.6)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
