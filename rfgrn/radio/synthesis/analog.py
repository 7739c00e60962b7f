"""Emitters of AM, SSB, FM and bare carriers."""

import numpy as np
from numpy.random import Generator

from rfgrn.radio.dsp import phasor
from rfgrn.radio.synthesis.audio import programme, video
from rfgrn.radio.synthesis.draws import decibels, log_uniform, wander
from rfgrn.radio.synthesis.impairments import shift_carrier
from rfgrn.radio.synthesis.modulators import Am, Fm, frequency_modulate
from rfgrn.radio.synthesis.pulses import (
    smoothed,
)

_STEREO_PILOT_HZ = 19e3


def double_sideband(rng: Generator, n: int, band: float) -> np.ndarray:
    """Sound or video on a carrier or, at times, without one."""
    if rng.random() < 0.1:
        lines = band / log_uniform(rng, 0.7, 12)
        return smoothed(video(rng, 4 * n, lines / 4), band / 4)[::4].astype(np.complex64)
    top_hz = log_uniform(rng, 2700, 9000)
    rate_hz = 2 * min(top_hz, log_uniform(rng, 1500, 8000)) / band
    sound = programme(rng, n, rate_hz, (log_uniform(rng, 50, 300), top_hz), musical=0.3)
    if rng.random() < 0.1:
        return Am(carrier=0).modulate(sound)
    return Am(carrier=1).modulate(log_uniform(rng, 0.07, 0.5) * sound)


def single_sideband(rng: Generator, n: int, band: float) -> np.ndarray:
    """An upper sideband; the receiver mirrors half of all frames."""
    top_hz = rng.uniform(2400, 3400) if rng.random() < 0.6 else log_uniform(rng, 3000, 9000)
    width_hz = min(top_hz, log_uniform(rng, 1800, 8000))
    while True:  # a steady tone on a sideband is a carrier, and a modem's is FSK
        sound = programme(rng, n, width_hz / band, (log_uniform(rng, 60, 350), top_hz), musical=0.12)
        if np.abs(sound).std() > 0.3 * np.abs(sound).mean():
            break
    modulator = Am(carrier=decibels(rng, -20, 6) if rng.random() < 0.1 else 0, single_sideband=True)
    return shift_carrier(modulator.modulate(sound), -band / 2 * rng.uniform(0.8, 1.2))


def narrow_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """Voice radio: a deviation near the audio's own bandwidth, a limiter and at times a squelch tone."""
    peak_hz, level = rng.uniform(1500, 5500), log_uniform(rng, 0.1, 0.7)
    rate_hz = (3 * min(level, 0.5) * peak_hz + rng.uniform(1000, 5000)) / band
    emphasis_hz = float(rng.choice([300, 2100, 1e9]))
    sound = programme(
        rng, n, rate_hz, (rng.uniform(80, 300), 3200), musical=0.08, emphasis_hz=emphasis_hz
    ).real
    message = np.tanh(level * sound)
    if rng.random() < 0.3:
        message += 0.15 * np.sin(
            2 * np.pi * rng.uniform(67, 250) / rate_hz * np.arange(n) + rng.uniform(0, 7)
        )
    return Fm(peak_hz).modulate(message, rate_hz)


def wide_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """Broadcast FM, mono or stereo. Some of it is far wider than the band that the receiver passes."""
    level, stereo = log_uniform(rng, 0.1, 0.55), rng.random() < 0.5
    width_hz = 3.5 * level * 75e3 + (rng.uniform(20e3, 70e3) if stereo else rng.uniform(5e3, 20e3))
    rate_hz = width_hz / band * (rng.uniform(0.3, 0.7) if rng.random() < 0.12 else 1)

    def channel() -> np.ndarray:
        emphasis_hz = float(rng.choice([2122, 3183, 1e9]))
        sound = programme(
            rng, n, rate_hz, (30, 15e3), musical=0.55 if stereo else 0.25, emphasis_hz=emphasis_hz
        )
        return np.tanh(level * sound.real)

    message = channel()
    if stereo:
        pilot = phasor(2 * np.pi * (_STEREO_PILOT_HZ / rate_hz * np.arange(n) % 1))
        subcarrier, data = pilot * pilot, 0.03 * wander(rng, n, 2400 * n / rate_hz)
        message += 0.09 * pilot.imag + decibels(rng, -25, -5) * channel() * subcarrier.imag
        message += data * (subcarrier * pilot).imag
    return Fm(75e3).modulate(message, rate_hz)


def carrier(rng: Generator, n: int, band: float) -> np.ndarray:
    """One line. In a band cut close around it, its drift shows."""
    drift = wander(rng, n, log_uniform(rng, 0.3, 4)) * (band * log_uniform(rng, 1e-4, 0.1) * rng.integers(2))
    return frequency_modulate(drift)


def tone_am(rng: Generator, n: int, band: float) -> np.ndarray:
    """A signal generator's or a beacon's AM: a carrier and two lines."""
    return Am(carrier=1).modulate(rng.uniform(0.2, 1) * np.cos(np.pi * band * np.arange(n)))


def tone_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """FM by one tone: a comb of lines, as wide as Carson's rule says."""
    index = log_uniform(rng, 0.5, 5 if rng.random() < 0.7 else 100)
    return phasor(index * np.sin(np.pi * band / (index + 1) * np.arange(n)))
