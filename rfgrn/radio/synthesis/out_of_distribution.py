"""Emitters of signals that belong to no class."""

import numpy as np
from numpy.random import Generator

from rfgrn.radio.dsp import complex_normal, phasor
from rfgrn.radio.synthesis import analog, digital, wideband
from rfgrn.radio.synthesis.constellations import psk
from rfgrn.radio.synthesis.draws import decibels, log_uniform, one_of
from rfgrn.radio.synthesis.impairments import shift_carrier, unit_power
from rfgrn.radio.synthesis.modulators import Linear, frequency_modulate
from rfgrn.radio.synthesis.pulses import HALF_SPAN, Rectangular, held, root_raised_cosine


def unknown(rng: Generator, n: int, band: float) -> np.ndarray:
    """An invented modulation, two signals in one box, or a comb of interference."""
    kinds = {
        odd_points: 3, _odd_pulses: 1.5, _odd_waveforms: 2, _product: 2, _odd_angle: 1.5, _side_by_side: 1.5,
        _swept: 0.5, _hopping: 0.7, _collision: 1, _comb: 0.5,
    }  # fmt: skip
    return one_of(rng, kinds)(rng, n, band)


def odd_points(rng: Generator, n: int, band: float) -> np.ndarray:
    """Symbols that are scattered, or that have a symmetry which no class has."""
    seeds = rng.standard_normal((rng.choice([1, 2, 4, 8]), 2)).view(complex)[:, 0]
    arms = rng.choice([3, 5, 6, 7]) if len(seeds) < 4 else rng.integers(1, 4)
    points = np.outer(seeds, np.exp(2j * np.pi * np.arange(arms) / arms)).ravel()
    return digital.LinearEmitter((Linear((points - points.mean()).astype(np.complex64)),))(rng, n, band)


def _odd_pulses(rng: Generator, n: int, band: float) -> np.ndarray:
    """Symbols that take turns between alphabets, or whose alphabet turns by an angle that no class has."""
    rate = band / rng.uniform(1.1, 1.6)
    count = int(n * rate) + 3 * HALF_SPAN
    alphabets = [psk(int(rng.integers(2, 5))) * decibels(rng, -8, 0) for _ in range(rng.integers(1, 4))]
    symbols = np.stack([rng.choice(points, count) for points in alphabets], axis=1).ravel()[:count]
    steps = np.arange(count)
    symbols = symbols * phasor(rng.uniform(0.3, 2) * (steps % rng.integers(3, 7)))
    pulse = root_raised_cosine(rng.uniform(0.15, 0.8))
    return pulse.train(symbols[None].astype(np.complex64), HALF_SPAN + rate * np.arange(n)[None])[0]


def _odd_waveforms(rng: Generator, n: int, band: float) -> np.ndarray:
    """Each symbol is one of a few random waveforms, as in orthogonal and code-shift keying."""
    chips = int(log_uniform(rng, 3, 32))
    alphabet = complex_normal(rng, (int(log_uniform(rng, 2, 17)), chips))
    alphabet /= np.abs(alphabet) ** rng.choice([0, 1])
    values = alphabet[rng.integers(len(alphabet), size=int(n * band) // chips + 8)].ravel()
    return Rectangular(rng.uniform(0.4, 1)).train(values[None], band / 1.2 * np.arange(n)[None] + 1)[0]


def _product(rng: Generator, n: int, band: float) -> np.ndarray:
    """Two modulations of one carrier."""
    share = rng.uniform(0.25, 0.75)
    angle = one_of(rng, {digital.cpfsk: 2, digital.fsk4: 1, analog.narrow_fm: 1, analog.tone_fm: 1})
    other = one_of(rng, {odd_points: 1, _phase_keying: 2, analog.suppressed_carrier: 1, _two_levels: 1})
    return angle(rng, n, share * band) * other(rng, n, (1 - share) * band)


def _phase_keying(rng: Generator, n: int, band: float) -> np.ndarray:
    return digital.LinearEmitter((Linear(psk(int(rng.choice([2, 4])))),), square=0.3)(rng, n, band)


def _two_levels(rng: Generator, n: int, band: float) -> np.ndarray:
    return digital.LinearEmitter((Linear(np.array([1, rng.uniform(0.2, 0.6)], np.complex64)),))(rng, n, band)


def _odd_angle(rng: Generator, n: int, band: float) -> np.ndarray:
    """A constant envelope whose frequency ramps, or whose phase makes odd steps, within each symbol."""
    rate = band / log_uniform(rng, 3, 30)
    symbol, age = np.divmod(rate * np.arange(n), 1)
    shapes = rng.uniform(-0.5, 0.5, (rng.integers(2, 9), rng.integers(2, 5)))
    chosen = shapes[rng.integers(len(shapes), size=int(symbol[-1]) + 1)][symbol.astype(int)]
    curve = np.polynomial.chebyshev.chebval(2 * age - 1, chosen.T, tensor=False)
    return frequency_modulate(curve * (band / 3.5 / curve.std()))


def _side_by_side(rng: Generator, n: int, band: float) -> np.ndarray:
    """Two or three like signals in one box, or one beside a strong carrier."""
    count, emitter = int(rng.integers(2, 4)), one_of(rng, {_phase_keying: 2, digital.gfsk: 1, odd_points: 1})
    width = band / count * rng.uniform(0.3, 0.9)
    parts = [unit_power(emitter(rng, n, width)) for _ in range(count)]
    if rng.random() < 0.3:
        parts[count // 2] = np.full(n, decibels(rng, -3, 6), np.complex64)
    return shift_carrier(np.stack(parts), (band - width) * np.linspace(-0.5, 0.5, count)).sum(0)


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
