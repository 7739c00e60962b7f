"""Emitters of modulations that have no class, and that the shipped model's generator never draws.

The open-set test was chosen on `DEVELOPMENT`, and `TEST` was kept for the published figure.
"""

import numpy as np

from rfgrn.radio.dsp import phasor
from rfgrn.radio.synthesis.constellations import apsk, psk, rectangular_qam, square_qam
from rfgrn.radio.synthesis.digital import LinearEmitter
from rfgrn.radio.synthesis.impairments import shift_carrier
from rfgrn.radio.synthesis.modulators import Linear, frequency_modulate
from rfgrn.radio.synthesis.pulses import HALF_SPAN, held, root_raised_cosine, smoothed

PULSE = root_raised_cosine(0.35)


def of_points(points):
    return LinearEmitter((Linear(np.asarray(points, np.complex64)),))


def shaped(symbols_of):
    """An emitter of the symbols that `symbols_of(rng, count)` gives."""

    def emit(rng, n, band):
        rate = band / 1.2
        symbols = symbols_of(rng, int(n * rate) + 3 * HALF_SPAN).astype(np.complex64)
        return PULSE.train(symbols[None], HALF_SPAN + rate * np.arange(n)[None])[0]

    return emit


def tones(count):
    def emit(rng, n, band):
        rate = band / ((count - 1) * rng.uniform(0.6, 2) + 1)
        levels = rng.integers(count, size=int(n * rate) + 2) / (count - 1) - 0.5
        return frequency_modulate((band - rate) * held(levels, n, rate))

    return emit


def hexagonal():
    a, b = np.mgrid[-2:3, -2:3].reshape(2, -1)
    points = a + b * np.exp(1j * np.pi / 3)
    return of_points(points[abs(points) < 2.1])


def partial_response(rng, count):
    """9-QPRS: duobinary on I and on Q."""
    symbols = rng.choice(square_qam(4), count + 1)
    return symbols[1:] + symbols[:-1]


def chaotic(rng, count):
    """The logistic map's orbit, as phase and amplitude."""
    orbit = np.empty(count)
    orbit[0] = rng.uniform(0.1, 0.9)
    for k in range(1, count):
        orbit[k] = 3.99 * orbit[k - 1] * (1 - orbit[k - 1])
    return (0.3 + orbit) * np.exp(2j * np.pi * np.roll(orbit, 1))


def filtered_multitone(rng, n, band):
    count = rng.integers(5, 9)
    carriers = np.stack([of_points(psk(4))(rng, n, 0.7 * band / count) for _ in range(count)])
    return shift_carrier(carriers, band * ((np.arange(count) + 0.5) / count - 0.5)).sum(0)


def subcarrier_telemetry(rng, n, band):
    """PCM/PSK/PM, as deep-space probes send it."""
    rate = band / rng.uniform(8, 20)
    data = held(rng.choice([-1, 1], int(n * rate) + 2), n, rate)
    return phasor(rng.uniform(0.8, 1.4) * data * np.sin(2 * np.pi * 0.35 * band * np.arange(n)))


def pulse_position(rng, n, band):
    """4-PPM, with a random polarity."""
    rate = band / rng.uniform(1.5, 4)
    count = int(n * rate) // 4 + 2
    slots = np.eye(4)[rng.integers(4, size=count)] * rng.choice([-1, 1], (count, 1))
    return smoothed(held(slots.ravel(), n, rate), rate) + 0j


def multi_index_cpm(rng, n, band):
    """Binary CPM whose index takes turns between two values."""
    rate = band / 1.7
    count = int(n * rate) + 2
    levels = rng.choice([-1, 1], count) * np.resize([0.3, rng.uniform(0.8, 1.2)], count)
    return frequency_modulate(rate / 2 * held(levels, n, rate))


def frank_code(rng, n, band):
    """A radar's polyphase code, sent again and again."""
    steps = np.arange(rng.integers(4, 9))
    code = np.exp(2j * np.pi * np.outer(steps, steps) / len(steps)).ravel()
    return shaped(lambda rng, count: np.resize(code, count))(rng, n, band)


DEVELOPMENT = {
    "hexagonal QAM": hexagonal(),
    "3FSK": tones(3),
    "9-QPRS": shaped(partial_response),
    "filtered multitone": filtered_multitone,
    "PCM/PSK/PM": subcarrier_telemetry,
    "spiral": of_points(np.arange(1, 25) ** 0.5 * np.exp(2.4j * np.arange(24))),
}
TEST = {
    "rectangular QAM8": of_points(rectangular_qam(4, 2)),
    "star QAM16": of_points(apsk((8, 8), (1, 2)) * np.repeat([1, np.exp(1j * np.pi / 8)], 8)),
    "PAM3": of_points([-1, 0, 1]),
    "6FSK": tones(6),
    "chaotic": shaped(chaotic),
    "bipolar 4-PPM": pulse_position,
    "multi-index CPM": multi_index_cpm,
    "Frank code": frank_code,
}
