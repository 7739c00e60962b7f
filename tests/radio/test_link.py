"""Each impairment, measured on the frames that a link delivers."""

import numpy as np
import pytest
from scipy import stats

from rfgrn.radio.dsp import complex_normal, to_unit_power
from rfgrn.radio.link import Link
from rfgrn.radio.synthesis.impairments import add_noise, multipath, rician_gains
from rfgrn.radio.synthesis.modulators import MODULATIONS, Linear
from rfgrn.radio.synthesis.pulses import root_raised_cosine

PULSE = root_raised_cosine(0.35)
ECHOES = {"path_delays": (0, 0.9, 1.7), "path_amplitudes": (1, 0.8, 0.3)}
CARRIER = Linear(np.ones(1, np.complex64))


class SymbolClock(Linear):
    """A tone of one cycle a symbol, which shows the sampling instants."""

    def waveform(self, message, times, pulse):
        return np.exp(2j * np.pi * times).astype(np.complex64)


def receive(modulator, snr_db=100.0, n_frames=500, length=256, **settings):
    link = Link(pulse=PULSE, **settings)
    return link.receive(np.random.default_rng(0), modulator, snr_db=np.full(n_frames, snr_db), length=length)


def cycles_per_sample(tones):
    phase = np.unwrap(np.angle(tones.astype(complex)))
    return np.polyfit(np.arange(tones.shape[1]), phase.T, 1)[0] / (2 * np.pi)


def is_uniform(values, limit):
    return (
        np.abs(values).max() < 1.01 * limit and stats.kstest(values / limit, "uniform", (-1, 2)).pvalue > 1e-3
    )


@pytest.mark.parametrize("name", MODULATIONS)
@pytest.mark.parametrize("snr_db", [-10, 20])
def test_measured_snr_equals_the_label(name, snr_db):
    # The same seed gives the same signal, so a noiseless run tells signal from noise.
    clean, noisy = (receive(MODULATIONS[name], snr, 50, 2048, **ECHOES) for snr in (100.0, snr_db))
    signal_power = np.abs(np.mean(noisy * clean.conj(), axis=1)) ** 2
    measured_db = 10 * np.log10(signal_power.mean() / (1 - signal_power.mean()))
    assert measured_db == pytest.approx(snr_db, abs=0.2)


def test_noise_is_white_circular_and_gaussian():
    noise = complex_normal(np.random.default_rng(0), (1, 100_000))[0]
    for part in (noise.real, noise.imag):
        assert stats.kstest(part * 2**0.5, "norm").pvalue > 1e-3
    assert abs(np.mean(noise**2)) < 0.015
    assert abs(np.mean(noise[1:] * noise[:-1].conj())) < 0.015


def test_a_silent_frame_becomes_noise_and_not_nan():
    silence = np.zeros((1, 64), np.complex64)
    frames = to_unit_power(add_noise(np.random.default_rng(0), silence, np.zeros(1)))
    assert np.mean(np.abs(frames) ** 2) == pytest.approx(1)


def test_carrier_offsets_fill_the_set_range():
    assert is_uniform(cycles_per_sample(receive(CARRIER, max_carrier_offset=2.5e-3)), 2.5e-3)


@pytest.mark.parametrize("samples_per_symbol", [8, 5.3])
def test_clock_offsets_fill_the_set_range(samples_per_symbol):
    frames = receive(
        SymbolClock(CARRIER.points), samples_per_symbol=samples_per_symbol, max_clock_offset_ppm=250
    )
    assert is_uniform(1e6 * (cycles_per_sample(frames) * samples_per_symbol - 1), 250)


def test_carrier_phase_is_uniform():
    assert is_uniform(np.angle(receive(CARRIER)[:, 0]), np.pi)


def test_symbol_timing_is_uniform():
    power = np.abs(receive(MODULATIONS["QPSK"], length=1024)) ** 2
    assert is_uniform(np.angle(power @ np.exp(-2j * np.pi * np.arange(1024) / 8)), np.pi)


@pytest.mark.parametrize("k_factor", [0, 1, 4, 20])
def test_path_gains_are_rician_with_the_set_k(k_factor):
    gains = rician_gains(np.random.default_rng(0), (50_000, 1), k_factor=k_factor)[:, 0]
    rice = stats.rice(np.sqrt(2 * k_factor), scale=np.sqrt(0.5 / (k_factor + 1)))
    assert stats.kstest(np.abs(gains), rice.cdf).pvalue > 1e-3


def test_multipath_has_the_frequency_response_of_its_delays():
    frequency = np.arange(-25, 26)[:, None] / 100
    tones = np.exp(2j * np.pi * frequency * np.arange(100)).astype(np.complex64)
    gains = np.array([1, 0.8j, -0.3])
    expected = (gains * np.exp(-2j * np.pi * frequency * ECHOES["path_delays"])).sum(1, keepdims=True)
    np.testing.assert_allclose(multipath(tones, gains, ECHOES["path_delays"]), expected * tones, atol=1e-5)


@pytest.mark.parametrize("samples_per_symbol", [4, 8, 21.7])
def test_echoes_leave_a_tone_steady_to_the_ends_of_its_frame(samples_per_symbol):
    frames = receive(SymbolClock(CARRIER.points), samples_per_symbol=samples_per_symbol, **ECHOES)
    assert np.median(np.abs(np.abs(frames) - 1).max(axis=1)) < 0.01


def test_echoes_bend_bpsk_off_its_line():
    def straightness(**settings):
        return np.abs(np.mean(receive(MODULATIONS["BPSK"], **settings) ** 2, axis=1))

    assert straightness().min() > 0.999
    assert straightness(**ECHOES).mean() < 0.98
