"""Following a Doppler shift, and leaving steady signals alone."""

import numpy as np
import pytest

from rfgrn.radio.box import Box
from rfgrn.radio.parameters import follow_drift, measure
from tools.scenes import waveforms

LENGTH = 100_000


def received(wave, track, bandwidth):
    """At 15 dB in `bandwidth`, with a box that holds all of the track."""
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, 2 * LENGTH).view(complex)
    gain = (30 * bandwidth / np.mean(abs(wave) ** 2)) ** 0.5
    iq = (gain * wave * np.exp(2j * np.pi * np.cumsum(track)) + noise).astype(np.complex64)
    return iq, Box(0, LENGTH, (track.max() + track.min()) / 2, bandwidth + np.ptp(track), 15)


def bpsk():
    return waveforms.linear(np.random.default_rng(1), "BPSK", LENGTH / 20, 20, 0.35)


def doppler(excursion):
    """A pass along a straight line, about its nearest point."""
    time = np.linspace(-1, 1, LENGTH)
    return 0.1 - excursion * time / np.sqrt(2 * (1 + time**2))


@pytest.mark.parametrize("excursion", [0.02, 0.15])
def test_doppler_is_followed_and_is_no_bandwidth(excursion):
    drift = follow_drift(*received(bpsk(), doppler(excursion), 0.06))
    assert np.std(drift.track(np.arange(LENGTH)) - doppler(excursion)) < 0.001
    assert drift.rate == pytest.approx(-excursion / LENGTH, rel=0.12)
    assert drift.box.bandwidth == pytest.approx(1.17 / 20, rel=0.1)  # holds 99% at a roll-off of 0.35


def test_parameters_are_measured_without_the_drift():
    found = measure(*received(bpsk(), doppler(0.1), 0.06), "BPSK", "psk")
    assert found.symbol_rate == pytest.approx(1 / 20, rel=0.01)
    assert found.bandwidth == pytest.approx(1.17 / 20, rel=0.1)
    assert found.parameters(1000)["drift_hz_per_s"] == pytest.approx(-1, rel=0.1)


@pytest.mark.parametrize("held", [1, 0.75])
def test_pauses_and_a_box_that_cuts_off_the_ends_do_not_bias_the_drift(held):
    keying = np.resize(np.repeat([1, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 1, 0, 1, 0, 0, 0], 1200), LENGTH)
    iq, _ = received(keying, np.linspace(0.11, 0.09, LENGTH), 0.02)
    found = measure(iq, Box(0, LENGTH, 0.1, 0.02 * held), "OOK", "ook-ask")
    assert found.values["drift"] == pytest.approx(-0.02 / LENGTH, rel=0.02)


@pytest.mark.parametrize("step_at", [0, 0.1, 0.5])
def test_a_steady_frequency_or_one_step_is_no_drift(step_at):
    track = 0.1 + 0.03 * (np.arange(LENGTH) >= step_at * LENGTH)
    assert follow_drift(*received(bpsk(), track, 0.06)) is None


@pytest.mark.parametrize("seed", range(5))
def test_slow_keying_among_tones_is_no_drift(seed):
    wave = waveforms.fsk(waveforms.levels(np.random.default_rng(seed), 40, 8), LENGTH // 40, 10)
    assert follow_drift(*received(wave, np.zeros(LENGTH), 0.035)) is None
