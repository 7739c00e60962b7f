"""OFDM's parameters against generated truth, and the evidence for a prefix against noise."""

import numpy as np
import pytest
from scipy import signal

from rfgrn.radio.box import Box
from rfgrn.radio.parameters import cyclic_prefix_evidence
from rfgrn.radio.parameters.ofdm import measure_ofdm


def noise(rng, n):
    return rng.normal(0, 0.5**0.5, 2 * n).view(complex)


def received(rng, cells, size, prefix, snr_db):
    """Symbols through a channel with an echo, off tune by a part of a subcarrier."""
    count, used = cells.shape
    grid = np.zeros((count, size), complex)
    grid[:, np.arange(used) - used // 2] = cells
    symbols = np.fft.ifft(grid)
    wave = np.c_[symbols[:, -prefix:], symbols].ravel()
    wave = (wave + 0.3j * np.roll(wave, 2)) * np.exp(0.6j * np.pi * np.arange(len(wave)) / size)
    wave *= (10 ** (snr_db / 10) * used / size) ** 0.5 / wave.std()
    return (wave + noise(rng, len(wave))).astype(np.complex64), Box(0, len(wave), 0, used / size, snr_db)


def qpsk(rng, *shape):
    return 1j ** rng.integers(4, size=shape)


@pytest.mark.parametrize(
    ("size", "used", "prefix", "count"),
    [
        pytest.param(128, 12, 9, 300, id="NB-IoT"),
        pytest.param(64, 52, 16, 40, id="Wi-Fi"),
        pytest.param(112, 88, 88, 50, id="DRM mode D"),
        pytest.param(1024, 1020, 72, 14, id="filling the band"),
        pytest.param(2048, 1536, 504, 12, id="DAB"),
        pytest.param(32768, 27265, 256, 20, id="DVB-T2 32k"),
    ],
)
def test_spacing_and_prefix_are_those_that_were_sent(size, used, prefix, count):
    rng = np.random.default_rng(size)
    found = measure_ofdm(*received(rng, qpsk(rng, count, used), size, prefix, 12)).values
    assert found["subcarrier_spacing"] == pytest.approx(1 / size, rel=0.01)
    assert found["cyclic_prefix"] == pytest.approx(prefix, rel=0.1)


def test_sc_fdma_has_the_same_spacing():
    rng = np.random.default_rng(0)
    found = measure_ofdm(*received(rng, np.fft.fft(qpsk(rng, 28, 72)), 128, 9, 12)).values
    assert found["subcarrier_spacing"] == pytest.approx(1 / 128, rel=0.01)


@pytest.mark.parametrize("every", [3, 6])
def test_pilots_on_every_nth_subcarrier_do_not_multiply_the_spacing(every):
    rng = np.random.default_rng(0)
    cells = qpsk(rng, 60, 300) * (np.arange(300) % every == 0)
    cells[::5] = qpsk(rng, 12, 300) / every**0.5
    cells[1::2] *= 0.1
    found = measure_ofdm(*received(rng, cells, 384, 27, 20)).values
    assert found["subcarrier_spacing"] == pytest.approx(1 / 384, rel=0.01)


def test_a_prefix_is_strong_evidence():
    rng = np.random.default_rng(0)
    assert cyclic_prefix_evidence(*received(rng, qpsk(rng, 11, 52), 64, 16, 10)) > 20


@pytest.mark.parametrize("flaw", ["none", "echo", "spur", "static"])
def test_noise_is_evidence_against_a_prefix(flaw):
    evidence = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        band = 10 * signal.fftconvolve(noise(rng, 20_000), signal.firwin(201, 0.3), "same")
        band += {"echo": 0.8 * np.roll(band, 700), "spur": 5 * np.exp(0.1j * np.arange(20_000))}.get(flaw, 0)
        if flaw == "static":
            band *= 0.1 + signal.lfilter([10], [1, -0.97], rng.random(20_000) < 0.002)
        iq = (noise(rng, 30_000) + np.pad(band, 5000)).astype(np.complex64)
        box = Box(5000, 25_000, 0, 0.3, 20)
        evidence.append(cyclic_prefix_evidence(iq, box))
        assert not measure_ofdm(iq, box).values
    assert np.median(evidence) < -3.5
    assert max(evidence) < 1


@pytest.mark.parametrize("length", [1, 30, 150])
def test_too_few_samples_are_no_evidence(length):
    iq = noise(np.random.default_rng(0), 1000).astype(np.complex64)
    assert cyclic_prefix_evidence(iq, Box(100, 100 + length, 0, 0.5, 20)) == pytest.approx(0, abs=0.3)
