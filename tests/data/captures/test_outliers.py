"""Floats that are damage."""

import numpy as np
import pytest

from rfgrn.data.captures.open import from_array
from rfgrn.data.captures.sample_format import FORMATS
from rfgrn.data.captures.stored import StoredSamples
from tools.fuzzing.writers import tone

IQ = tone(30_000)


def read(samples):
    recording = from_array(samples)
    return recording.segments[0].samples[:], " ".join(recording.notes)


@pytest.mark.parametrize("gain", [2.0**-12, 1, 2.0**12])
@pytest.mark.parametrize("size", [10, 1e3, 1e5, 1e8, 1e11, 1e30])
def test_a_few_wild_values_past_full_scale_become_zero_and_are_counted(size, gain):
    damaged, expected, places = IQ * gain, IQ * gain, [0, 15_000, 15_001, 29_999]
    damaged[places], expected[places] = size * max(gain, 1) * np.array([1, -1, 1j, -1j]), 0
    samples, notes = read(damaged)
    assert np.array_equal(samples, expected) and notes.startswith("4 of 30,000")
    assert damaged[0] != 0


def test_a_page_of_random_bytes_leaves_nothing_loud():
    damaged = IQ.copy()
    damaged[9000:9512] = np.frombuffer(np.random.default_rng(0).bytes(4096), "c8")
    samples, _ = read(damaged)
    assert np.array_equal(samples[:9000], IQ[:9000]) and abs(samples).max() < 16


@pytest.mark.parametrize(("width", "period"), [(1, 400), (8, 20_000)])
def test_strong_pulses_are_kept(width, period):
    pulsed = IQ * np.where(np.arange(len(IQ)) % period < width, 1, 2**-12).astype("f4")
    samples, notes = read(pulsed)
    assert np.array_equal(samples, pulsed) and "wild" not in notes


@pytest.mark.parametrize(("gain", "size"), [(1, 6e4), (0.01, 6e4), (3e4, 1e8)])
@pytest.mark.parametrize("length", [5, 8, 64])
def test_a_short_run_of_wild_values_becomes_zero(gain, size, length):
    damaged = IQ * gain
    damaged[9000 : 9000 + length] = size
    samples, notes = read(damaged)
    assert np.array_equal(samples, np.where(damaged == size, 0, damaged)) and notes.startswith(f"{length} of")


@pytest.mark.parametrize(
    ("gain", "size", "period"),
    [(2**-6, 0.9, 30_000), (128, 30_000, 30_000), (0.1, 50, 6000), (99.9, 29_000.5, 6000)],
)
def test_short_pulses_within_full_scale_or_that_recur_are_kept(gain, size, period):
    pulsed = IQ * gain
    pulsed[(np.arange(len(IQ)) - 3000) % period < 2] = size
    damaged, pulsed[20_000] = pulsed.copy(), 0
    damaged[20_000] = 1e4 * size
    samples, notes = read(damaged)
    assert np.array_equal(samples, pulsed) and notes.startswith("1 of")


def test_no_sample_depends_on_the_slice_that_it_is_read_in():
    rng, damaged = np.random.default_rng(0), IQ.copy()
    damaged[rng.integers(len(IQ), size=20)] = 10 ** rng.uniform(0, 14, 20)
    samples = StoredSamples(damaged.view("f4").reshape(-1, 2), FORMATS["cf32"])
    whole = samples[:]
    assert 5 < np.sum(whole != damaged) < 20
    assert np.array_equal(np.concatenate([samples[at : at + 777] for at in range(0, len(IQ), 777)]), whole)
