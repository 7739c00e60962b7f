import numpy as np
import pytest
from scipy import signal

import rfgrn
from rfgrn.data.noise import Weakened, own_samples, own_snr_db, padded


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
