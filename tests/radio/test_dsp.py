import numpy as np
import pytest

from rfgrn.radio.dsp import median, quantile


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_quantiles_are_numpys(count):
    values, shares = np.random.default_rng(count).normal(size=count), [0, 0.05, 0.3, 0.95, 1]
    assert [quantile(values, share) for share in shares] == pytest.approx(np.quantile(values, shares))
    assert median(values) == pytest.approx(np.median(values))
