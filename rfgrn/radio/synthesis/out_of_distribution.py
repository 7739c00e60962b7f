"""Emitters of signals that belong to no class."""

import numpy as np
from numpy.random import Generator

from rfgrn.radio.dsp import phasor
from rfgrn.radio.synthesis import analog, digital, wideband
from rfgrn.radio.synthesis.draws import decibels, log_uniform, one_of, wander
from rfgrn.radio.synthesis.impairments import shift_carrier
from rfgrn.radio.synthesis.modulators import Linear, frequency_modulate
from rfgrn.radio.synthesis.pulses import (
    held,
    smoothed,
)


def unknown(rng: Generator, n: int, band: float) -> np.ndarray:
    """An invented modulation, two signals in one box, or plain interference."""
    kinds = {odd_points: 3, _swept: 1, _hopping: 1, _collision: 1.5, _comb: 1, _hash: 3}
    return one_of(rng, kinds)(rng, n, band)


def odd_points(rng: Generator, n: int, band: float) -> np.ndarray:
    """Symbols that are scattered, or that have a symmetry which no class has."""
    seeds = rng.standard_normal((rng.choice([1, 2, 4, 8]), 2)).view(complex)[:, 0]
    arms = rng.choice([3, 5, 6, 7]) if len(seeds) < 4 else rng.integers(1, 4)
    points = np.outer(seeds, np.exp(2j * np.pi * np.arange(arms) / arms)).ravel()
    return digital.LinearEmitter((Linear((points - points.mean()).astype(np.complex64)),))(rng, n, band)


def _swept(rng: Generator, n: int, band: float) -> np.ndarray:
    share = rng.uniform(0.2, 0.6)
    return odd_points(rng, n, share * band) * wideband.chirp(rng, n, (1 - share) * band)


def _hopping(rng: Generator, n: int, band: float) -> np.ndarray:
    hops = rng.integers(6, 40)
    cycles = held(rng.uniform(-0.45, 0.45, hops + 1) * band, n, hops / n)
    return odd_points(rng, n, band * rng.uniform(0.05, 0.25)) * frequency_modulate(cycles)


def _collision(rng: Generator, n: int, band: float) -> np.ndarray:
    emitters = (digital.gfsk, digital.ook, wideband.chirp, analog.narrow_fm, odd_points)
    total = np.zeros(n, np.complex64)
    for index in rng.choice(len(emitters), 2, replace=False):
        width = band * rng.uniform(0.3, 1)
        iq = shift_carrier(emitters[index](rng, n, width), (band - width) / 2 * rng.uniform(-1, 1))
        total += iq * (decibels(rng, -3, 0) / (np.linalg.norm(iq) + 1e-9))
    return total


def _comb(rng: Generator, n: int, band: float) -> np.ndarray:
    cycles = band * np.linspace(-0.5, 0.5, rng.integers(3, 16))
    cycles += rng.integers(2) * rng.uniform(-0.5, 0.5, len(cycles)) * (cycles[1] - cycles[0])
    gains = phasor(rng.uniform(0, 2 * np.pi, len(cycles))) * rng.uniform(0.4, 1, len(cycles)).astype(
        np.float32
    )
    return gains @ phasor(2 * np.pi * np.outer(cycles, np.arange(n)))


def _hash(rng: Generator, n: int, band: float) -> np.ndarray:
    """Noise whose spectrum has no edges, steady or flickering."""
    cutoff, causal = band * rng.uniform(0.1, 0.45), rng.random() < 0.3
    i, q = (smoothed(rng.standard_normal(n, np.float32), cutoff, causal=causal) for _ in "iq")
    flicker = rng.integers(2) * rng.uniform(0.2, 0.9) * wander(rng, n, n * band * log_uniform(rng, 0.03, 0.5))
    return (i + 1j * q) * np.exp(flicker)
