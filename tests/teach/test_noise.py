from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import rfgrn
from rfgrn.data.noise import Weakened, own_samples, own_snr_db, padded
from rfgrn.data.variants import augment, evenly
from rfgrn.grn.training.fit import train
from rfgrn.sweep.settings import Settings


def received(snr_db, duty, length=3000):
    """A unit carrier that is on for a share of the time, in noise that is white over the tuner's passband."""
    rng = np.random.default_rng(0)
    clean = (np.arange(length) / 300 % 1 < duty).astype(complex)
    noise = rng.normal(size=(length, 2)) @ [1, 1j] * (1.5 * 10 ** (-snr_db / 10)) ** 0.5
    return clean, clean + signal.convolve(noise, signal.firwin(101, 1.6 / 3), "same")


def density(iq, low, high):
    frequencies, spectrum = signal.welch(iq, nperseg=128, return_onesided=False, detrend=False)
    return spectrum[(low <= abs(frequencies)) & (abs(frequencies) < high)].mean()


@pytest.mark.parametrize(("own_db", "snr_db", "duty"), [(30, 0, 1), (12, 9, 1), (20, 15, 0.3), (6, 6, 1)])
def test_added_and_recorded_noise_together_give_the_stated_snr(own_db, snr_db, duty):
    clean, iq = received(own_db, duty)
    frames = Weakened(padded(iq, 4096)[None], np.array([own_db]), np.array([0]), np.array([snr_db]), 0)
    noise = own_samples(frames[:][0]) - clean  # which also needs the padding to have stayed zero
    assert -10 * np.log10(density(noise, 0, 1 / 6) / 3) == pytest.approx(snr_db, abs=0.5)
    assert density(noise, 0.33, 0.5) < 1e-3 * density(noise, 0, 1 / 6)
    np.testing.assert_array_equal(frames[:], frames[np.array([0])])


@pytest.mark.parametrize("snr_db", [0, 10, 25])
def test_an_snr_that_is_not_given_is_read_from_the_spectrum(snr_db):
    data = rfgrn.Dataset(padded(received(snr_db, 1)[1], 4096)[None], np.array([0]), ("a",), tuned=True)
    assert own_snr_db(data)[0] == pytest.approx(snr_db, abs=1)


def test_variants_are_shared_by_recording_and_repeat_with_the_seed():
    x = np.stack([padded(received(20, duty, 900)[1], 1024) for duty in (0.3, 0.4, 0.5, 0.6)])
    data = rfgrn.Dataset(x, np.zeros(4, int), ("a",), groups=np.array([0, 0, 0, 1]), tuned=True)
    rows = evenly(data, 12, np.random.default_rng(0))
    assert np.bincount(rows).tolist() == [2, 2, 2, 6]
    first, second = (augment(data, rows, np.random.default_rng(1)).x for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert np.isfinite(first).all() and len({len(own_samples(frame)) for frame in first}) > 6


def test_a_sweep_of_tuned_frames_makes_its_snr_axis_and_spares_padding(draw, tiny_recipe):
    drawn = draw(1, ["BPSK", "WBFM"], frames=12, snr_db=[30])
    x = drawn.x.copy()
    x[::2, :, 48:] = 0
    data = replace(drawn, x=x, snr_db=None, groups=None, tuned=True, own_snr_db=np.where(drawn.y, 7.0, 13.0))
    recipe = replace(tiny_recipe.baseline(), min_steps=10, attack_weight=0, tuning_share=0)
    model = train(data.subset(np.flatnonzero(np.arange(24) % 4 < 2)), recipe)
    attacked = []
    model.classifier.network.register_forward_pre_hook(lambda _, inputs: attacked.append(inputs[0].detach()))

    settings = Settings(("fgsm", "feature-match"), (-10,), attack_frames=4, certify_frames=0)
    result = rfgrn.run_sweep(data, {"model": model}, settings)
    assert [result.snr_db[result.y == label].max() for label in (0, 1)] == [12, 6]
    assert any("noise was added" in note for note in result.notes)
    assert any("From 9 dB up" in caveat for caveat in result.caveats)
    assert any((frames[:, :, 48:] == 0).all() and frames.any() for frames in attacked)
