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
def test_a_few_wild_values_of_any_size_become_zero_and_are_counted(size, gain):
    damaged, expected, places = IQ * gain, IQ * gain, [0, 15_000, 15_001, 29_999]
    damaged[places], expected[places] = size * gain * np.array([1, -1, 1j, -1j]), 0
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


def test_no_sample_depends_on_the_slice_that_it_is_read_in():
    rng, damaged = np.random.default_rng(0), IQ.copy()
    damaged[rng.integers(len(IQ), size=20)] = 10 ** rng.uniform(0, 14, 20)
    samples = StoredSamples(damaged.view("f4").reshape(-1, 2), FORMATS["cf32"])
    whole = samples[:]
    assert 5 < np.sum(whole != damaged) < 20
    assert np.array_equal(np.concatenate([samples[at : at + 777] for at in range(0, len(IQ), 777)]), whole)
