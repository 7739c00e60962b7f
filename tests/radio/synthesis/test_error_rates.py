"""Digital modulations, demodulated by receivers that share no code with the generator."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.ndimage import gaussian_filter1d
from scipy.stats import norm

from rfgrn.radio.dsp import to_unit_power
from rfgrn.radio.synthesis.impairments import add_noise
from rfgrn.radio.synthesis.modulators import MODULATIONS
from rfgrn.radio.synthesis.pulses import root_raised_cosine

SPS = 8
ROLL_OFF = 0.35
N_SYMBOLS = 2**15
FIRST = 16  # the symbol at the first sample
SETTLED = slice(16, -16)
Q = norm.sf


def transmit(name, es_n0_db, timing=0.0):
    """The symbols from FIRST on, the noisy samples, and the whole message."""
    rng = np.random.default_rng(0)
    message = MODULATIONS[name].message(rng, (1, N_SYMBOLS + 2 * FIRST))
    times = FIRST + timing + np.arange(N_SYMBOLS * SPS)[None] / SPS
    clean = MODULATIONS[name].waveform(message, times, root_raised_cosine(ROLL_OFF))
    noisy = add_noise(rng, to_unit_power(clean), np.array([es_n0_db - 10 * np.log10(SPS)]))
    return message[0, FIRST:-FIRST], noisy[0], message[0]


def matched_filter(samples, delay_symbols):
    frequency = np.fft.fftfreq(len(samples), 1 / SPS)
    edge = np.clip(np.abs(frequency) - (1 - ROLL_OFF) / 2, 0, ROLL_OFF)
    response = np.sqrt((1 + np.cos(np.pi * edge / ROLL_OFF)) / 2)
    return np.fft.ifft(np.fft.fft(samples) * response * np.exp(-2j * np.pi * frequency * delay_symbols))[
        ::SPS
    ]


def symbol_error_rate(name, es_n0_db, q_lag=0.0):
    timing = 0.3
    sent, samples, _ = transmit(name, es_n0_db, timing)
    soft = matched_filter(samples, timing).real + 1j * matched_filter(samples, timing - q_lag).imag
    points = MODULATIONS[name].points
    decided = points[np.abs(soft.astype(np.complex64)[:, None] - points).argmin(1)]
    return np.mean((decided != sent)[SETTLED])


def near(rate):
    """Within four binomial standard deviations."""
    return pytest.approx(rate, abs=4 * np.sqrt(rate * (1 - rate) / N_SYMBOLS))


def psk_rate(order, es_n0):  # Craig's integral
    def integrand(angle):
        return np.exp(-es_n0 * np.sin(np.pi / order) ** 2 / np.sin(angle) ** 2)

    return quad(integrand, 0, np.pi - np.pi / order)[0] / np.pi


def pam_rate(order, es_n0):
    return 2 * (1 - 1 / order) * Q(np.sqrt(6 * es_n0 / (order**2 - 1)))


def ask_rate(order, es_n0):
    return 2 * (1 - 1 / order) * Q(np.sqrt(3 * es_n0 / ((order - 1) * (2 * order - 1))))


def qam_rate(order, es_n0):
    return 1 - (1 - pam_rate(order**0.5, es_n0 / 2)) ** 2


@pytest.mark.parametrize(
    ("name", "closed_form", "order", "es_n0_db"),
    [
        ("BPSK", psk_rate, 2, 2),
        ("QPSK", psk_rate, 4, 6),
        ("8PSK", psk_rate, 8, 11),
        ("16PSK", psk_rate, 16, 17),
        ("32PSK", psk_rate, 32, 23),
        ("PAM4", pam_rate, 4, 9),
        ("OOK", ask_rate, 2, 5),
        ("4ASK", ask_rate, 4, 13),
        ("8ASK", ask_rate, 8, 20),
        ("QAM16", qam_rate, 16, 13),
        ("QAM64", qam_rate, 64, 20),
        ("QAM256", qam_rate, 256, 26),
    ],
)
def test_symbol_error_rate_matches_the_closed_form(name, closed_form, order, es_n0_db):
    assert symbol_error_rate(name, es_n0_db) == near(closed_form(order, 10 ** (es_n0_db / 10)))


def test_oqpsk_errs_like_qpsk_only_when_q_is_read_half_a_symbol_late():
    expected = psk_rate(4, 10**0.6)
    assert symbol_error_rate("OQPSK", 6, q_lag=0.5) == near(expected)
    assert symbol_error_rate("OQPSK", 6) > 4 * expected


@pytest.mark.parametrize(
    ("name", "es_n0_db"),
    [("QAM32", 17), ("QAM128", 23), ("APSK16", 14), ("APSK32", 18), ("APSK64", 21), ("APSK128", 24)],
)
def test_symbol_error_rate_lies_just_under_the_union_bound(name, es_n0_db):
    points = MODULATIONS[name].points
    distances = np.abs(points[:, None] - points)[~np.eye(len(points), dtype=bool)]
    bound = Q(distances * np.sqrt(10 ** (es_n0_db / 10) / 2)).sum() / len(points)
    assert 0.8 * bound < symbol_error_rate(name, es_n0_db) < 1.1 * bound


def test_cpfsk_is_msk_and_errs_like_bpsk():
    bits, samples, _ = transmit("CPFSK", 2, timing=0.5)  # each symbol ends on a sample
    half_sine = np.cos(np.pi / 2 * np.arange(-SPS, SPS + 1) / SPS)
    soft = np.convolve(samples, half_sine, mode="same")[::SPS]
    phase_states = np.exp(0.5j * np.pi * (np.cumsum(bits, dtype=float) - bits[0] * (1 - 1 / SPS)))
    assert np.mean((soft / phase_states).real[SETTLED] < 0) == near(Q(np.sqrt(2 * 10**0.2)))


@pytest.mark.parametrize(
    ("name", "bandwidth_time", "rad_per_sample"), [("GFSK", 0.35, 0.1), ("GMSK", 0.3, np.pi / 2 / SPS)]
)
def test_gaussian_fsk_frequency_is_the_filtered_bits(name, bandwidth_time, rad_per_sample):
    bits, samples, _ = transmit(name, 100, timing=0.5)
    sigma = SPS * np.sqrt(np.log(2)) / (2 * np.pi * bandwidth_time)
    expected = gaussian_filter1d(np.repeat(bits[1:], SPS), sigma)[:4000]
    measured = np.angle(samples[1:] / samples[:-1])[:4000] / rad_per_sample
    np.testing.assert_allclose(measured[SETTLED], expected[SETTLED], atol=0.02)
    np.testing.assert_allclose(np.abs(samples), 1, atol=1e-3)
