"""The shortcuts of the finder give what the plain way would."""

import numpy as np
from scipy import ndimage

from rfgrn.radio.detection.bands import Band, opening
from rfgrn.radio.detection.timeline import Timeline


def test_a_timeline_finds_every_span_that_touches_and_few_others():
    rng, length, count = np.random.default_rng(0), 10**7, 5000
    starts = rng.integers(-1000, length, count)
    stops = starts + rng.integers(2000, 5000, count)
    timeline = Timeline(length, count)
    for number, span in enumerate(zip(starts, stops, strict=True)):
        timeline.add(number, *span)
    for start, stop in zip(starts[:200], stops[:200], strict=True):
        near = timeline.near(start, stop).tolist()
        assert set(np.flatnonzero((starts <= stop) & (stops >= start))) <= set(near)
        assert near == sorted(near) and len(near) < 80


def test_opening_is_scipys():
    values = np.random.default_rng(0).random(100)
    for mode in ("nearest", "wrap"):
        np.testing.assert_array_equal(opening(values, 7, mode), ndimage.grey_opening(values, 7, mode=mode))


def test_the_bins_of_a_band_go_round():
    assert Band(-0.25, 0.125).bins(8).tolist() == [6, 7, 0, 1]
    assert Band(0.25, 1.5).bins(4).tolist() == [1, 2, 3, 0]
