import numpy as np

import rfgrn
from rfgrn.data.noise import own_samples, padded
from rfgrn.grn.training.variants import augment, evenly


def test_variants_are_shared_by_recording_and_repeat_with_the_seed():
    noise = 0.1 * np.random.default_rng(0).normal(size=(900, 2)) @ [1, 1j]
    x = np.stack([padded(noise + (np.arange(900) / 300 % 1 < duty), 1024) for duty in (0.3, 0.4, 0.5, 0.6)])
    data = rfgrn.Dataset(x, np.zeros(4, int), ("a",), groups=np.array([0, 0, 0, 1]), tuned=True)
    rows = evenly(data, 12, np.random.default_rng(0))
    assert np.bincount(rows).tolist() == [2, 2, 2, 6]
    first, second = (augment(data, rows, np.random.default_rng(1)).x for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert np.isfinite(first).all() and len({len(own_samples(frame)) for frame in first}) > 6
