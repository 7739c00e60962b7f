import numpy as np
import pytest
from scipy import signal

from rfgrn.radio.box import Box
from rfgrn.radio.tuning import OVERSAMPLING, cut_frames, tune


def tone(cycles, n):
    return np.exp(2j * np.pi * cycles * np.arange(n)).astype(np.complex64)


@pytest.mark.parametrize(("offset", "bandwidth"), [(0.31, 0.002), (-0.499, 0.02), (0.0, 0.9), (0.1, 0.3)])
def test_a_tone_in_the_box_stays_one_steady_tone_across_chunks(offset, bandwidth):
    box = Box(1000, 300_000, offset, bandwidth)
    for frame in cut_frames(tone(offset + 0.2 * bandwidth, 301_000), box, length=1024, most=3):
        steady = frame * tone(-0.2 / OVERSAMPLING, len(frame))
        assert np.abs(steady[30:-30] - steady.mean()).max() < 0.03
        assert abs(steady.mean()) == pytest.approx(1, abs=0.03)


def test_a_strong_neighbour_is_rejected():
    samples = tone(0.1, 50_000) + 100 * tone(0.112, 50_000)
    frame = tune(samples, Box(0, 50_000, 0.1, 0.01), step=33, start=10_000, count=1000)
    assert np.abs(np.abs(frame[50:-50]) - 1).max() < 0.1


def test_tuning_matches_scipy_in_time_and_level():
    noise = np.random.default_rng(0).standard_normal((2000, 2)).view(complex)[:, 0]
    baseband = signal.resample(noise, 80_000)
    samples = (baseband * tone(0.2, 80_000)).astype(np.complex64)
    frame = tune(samples, Box(0, 80_000, 0.2, 0.025), step=10, start=5000, count=4000)
    expected = baseband[5000:45_000:10]
    gain = np.vdot(expected, frame) / np.vdot(expected, expected)
    assert abs(gain) == pytest.approx(1, abs=0.01)
    assert np.abs(frame - gain * expected).std() < 0.02 * expected.std()


def test_any_box_gives_equal_finite_frames_within_the_limits():
    rng = np.random.default_rng(0)
    for _ in range(200):
        n = int(2 ** rng.uniform(1, 15))
        start = rng.integers(n)
        box = Box(start, rng.integers(start, n) + 1, rng.uniform(-0.5, 0.5), 2 ** rng.uniform(-14, 0))
        frames = np.stack(cut_frames(tone(0.1, n), box, length=256, most=4))
        assert 1 <= len(frames) <= 4
        assert 1 <= frames.shape[1] <= 256
        assert np.isfinite(frames).all()
