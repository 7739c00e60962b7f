"""The thinned waterfall of long captures."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from rfgrn.radio.detection import find_signals, search, spectra


def test_thinned_noise_keeps_its_power(scene):
    assert spectra.thinned_powers(scene(1 << 17).samples, 1, 1024, 16).mean() == pytest.approx(1, abs=0.02)


def test_brief_bursts_are_found_wherever_they_fall_between_frames(scene, monkeypatch):
    monkeypatch.setattr(spectra, "_THINNED", 0)
    made, starts = scene(1 << 22), 200_000 + (400 * 1024 + 128) * np.arange(8)
    for start in starts:
        made.add(made.qpsk(240, 0.25), start=start, offset=0.1, snr_db=18, width=0.25)
    assert [box.start for box in find_signals(made.samples)] == pytest.approx(starts, abs=20)


def test_blocks_on_threads_give_the_boxes_of_one_thread(scene, monkeypatch):
    monkeypatch.setattr(search, "_BLOCK", 1 << 18)
    made = scene(1 << 20)
    for start in (100_000, 500_000, 900_000):
        made.add(made.qpsk(40_000, 0.1), start=start, offset=0.1, snr_db=18, width=0.1)
    with threadpool_limits(1, "blas"):
        alone = find_signals(made.samples)
    with threadpool_limits(2, "blas"):
        assert find_signals(made.samples) == alone and len(alone) == 3
