"""Emitters of PAM, PSK, QAM, on-off keying and FSK."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from rfgrn.radio.dsp import phasor
from rfgrn.radio.synthesis import line_codes
from rfgrn.radio.synthesis.draws import decibels, log_uniform, one_of, wander, widening
from rfgrn.radio.synthesis.modulators import Fsk, Linear, frequency_modulate
from rfgrn.radio.synthesis.pulses import (
    HALF_SPAN,
    Pulse,
    Rectangular,
    held,
    raised_cosine,
    root_raised_cosine,
    smoothed,
)

_BARKER_11 = np.array([1, -1, 1, 1, -1, 1, 1, 1, -1, -1, -1])  # of IEEE 802.11b
_OOK_CODES = {
    line_codes.bits: 2.5,
    line_codes.manchester: 2,
    line_codes.pulse_width: 3,
    line_codes.pulse_distance: 1.5,
    line_codes.morse: 1.2,
    line_codes.time_signal: 0.7,
}


@dataclass(frozen=True, eq=False)
class LinearEmitter:
    """One of `modulators`, at any roll-off or, for a share `square`, with square or rounded pulses.

    With `spread`, each symbol is sent as the chips of a spreading code.
    """

    modulators: tuple[Linear, ...]
    square: float = 0.0
    spread: bool = False

    def __call__(self, rng: Generator, n: int, band: float) -> np.ndarray:
        square = rng.random() < self.square
        roll_off = one_of(rng, {0.35: 2, rng.uniform(0.1, 0.5): 6, rng.uniform(0.5, 1): 2})
        rounded = square and rng.random() < 0.35
        if square:
            rate = band / (rng.uniform(1, 2.1) if rounded else widening(rng, 1.6, 25, n * band))
        else:
            rate = band / (1 + 0.55 * roll_off)
        modulator = self.modulators[rng.integers(len(self.modulators))]
        symbols = _symbols(rng, modulator.points, int(n * rate) + 3 * HALF_SPAN, plain=square)
        if self.spread:
            symbols = _spread(rng, symbols)
        if not square:
            return modulator.waveform(symbols[None], *_nyquist(rng, n, rate, roll_off))[0]
        pulse = Rectangular(rng.uniform(0.35, 0.9) if rounded else log_uniform(rng, 0.6, 20))
        return modulator.waveform(symbols[None], rate * (np.arange(n)[None] + 0.5) - 0.1, pulse)[0]


def _symbols(rng: Generator, points: np.ndarray, count: int, *, plain: bool) -> np.ndarray:
    """Equally likely `points`, or those that a line code and preambles choose."""
    order = len(points).bit_length() - 1
    if len(points) == 2 and rng.random() < 0.15:
        symbols = points[line_codes.manchester(rng, count).astype(int)]
    elif len(points) == 2**order and rng.random() < (0.7 if plain else 0.25):
        symbols = points[line_codes.bits(rng, order * count).reshape(count, order) @ 2 ** np.arange(order)]
    elif rng.random() < 0.08:  # a picture's bytes, or padding: each symbol tends to be the last one again
        fresh = rng.random(count) > rng.uniform(0.2, 0.8)
        symbols = rng.choice(points, count + 1, p=rng.dirichlet(np.full(len(points), 3)))[fresh.cumsum()]
    else:
        symbols = rng.choice(points, count)
    if rng.random() < 0.08:  # blocks of pilots
        period = int(log_uniform(rng, 20, 400))
        pilots = np.resize(rng.choice([-1, 1], period), count) * points[np.abs(abs(points) - 1).argmin()]
        symbols = np.where(np.arange(count) % period < period * rng.uniform(0.03, 0.2), pilots, symbols)
    if rng.random() < 0.25:
        symbols = line_codes.with_preambles(rng, symbols, points[np.abs(points).argmax()] * np.array([1, -1]))
    return symbols.astype(np.complex64)


def _spread(rng: Generator, symbols: np.ndarray) -> np.ndarray:
    """As many chips as there are `symbols`: the first few symbols, each times one short code."""
    length = one_of(rng, {11: 3, int(rng.choice([7, 15, 31, 63, 127])): 5, int(log_uniform(rng, 7, 250)): 2})
    length = min(length, max(len(symbols) // 6, 7))
    code = _BARKER_11 if length == len(_BARKER_11) else rng.permutation(np.resize([1, -1], length))
    first = rng.integers(length)
    chips = np.outer(symbols[: len(symbols) // length + 2], code).astype(np.complex64).ravel()
    return chips[first : first + len(symbols)]


def _nyquist(rng: Generator, n: int, rate: float, roll_off: float = 0.35) -> tuple[np.ndarray, Pulse]:
    """Sample times, (1, n), and a root-raised-cosine pulse or, at times, a whole raised-cosine one."""
    pulse = _pulse(round(20 * roll_off), root=rng.random() < 0.85)
    return HALF_SPAN + rng.random() + rate * np.arange(n)[None], pulse


@cache
def _pulse(twentieths: int, *, root: bool) -> Pulse:
    return (root_raised_cosine if root else raised_cosine)(twentieths / 20)


def ook(rng: Generator, n: int, band: float) -> np.ndarray:
    """On-off keying and two-level ASK, from the oscillators of cheap remotes too."""
    filtered = rng.random() < 0.18
    rate = band / (rng.uniform(1.1, 1.6) if filtered else widening(rng, 1.4, 80, 1.7 * n * band))
    chips = one_of(rng, _OOK_CODES)(rng, int(n * rate) + 40)
    if rng.random() < 0.25:
        chips = line_codes.with_preambles(rng, chips, np.array([True, False]))
    if rng.random() < 0.4:
        chips = line_codes.with_pauses(rng, chips)
    leak = one_of(rng, {0.0: 6, decibels(rng, -35, -15): 2, rng.uniform(0.15, 0.65): 2})
    if filtered:
        times, pulse = _nyquist(rng, n, rate)
        return pulse.train((leak + (1 - leak) * chips[None]).astype(np.complex64), times)[0]

    on = smoothed(held(chips, n, rate), rate * log_uniform(rng, 0.6, 20), causal=rng.random() < 0.5)
    settling = on - smoothed(on, rate * log_uniform(rng, 0.05, 2), causal=True)  # jumps at edges, and decays
    amplitude = leak + (1 - leak) * on
    if rng.random() < 0.3:  # a sagging battery, or the receiver's AGC
        amplitude *= 1 + rng.uniform(0, 0.8) * np.maximum(settling, 0)
    radians = np.zeros(n, np.float32)
    if rng.random() < 0.35:  # keying pulls the oscillator
        radians += np.cumsum(settling * on) * (
            2 * np.pi * band * log_uniform(rng, 0.01, 0.6) * rng.choice([-1, 1])
        )
    if rng.random() < 0.18:
        radians += np.cumsum(wander(rng, n, log_uniform(rng, 0.5, 8))) * (
            2 * np.pi * band * rng.uniform(0, 0.2)
        )
    if rng.random() < (
        0.4 if chips.mean() > 0.7 else 0.1
    ):  # a noisy oscillator, or a time signal's phase code
        code_rate = band * rng.uniform(0.1, 1)
        code = held(line_codes.bits(rng, int(n * code_rate) + 2), n, code_rate) - 0.5
        radians += rng.uniform(0.1, 0.7) * (code if rng.random() < 0.5 else wander(rng, n, n * code_rate) / 2)
    if not leak and rng.random() < 0.5:  # it starts anew for each pulse
        starts = np.cumsum(np.diff(on > 0.05, prepend=False) & (on > 0.05))
        radians += rng.uniform(0, 2 * np.pi, starts[-1] + 1).astype(np.float32)[starts]
    return amplitude * phasor(radians)


def cpfsk(rng: Generator, n: int, band: float) -> np.ndarray:
    """Two tones with sharp changes, from MSK to a shift of many symbol rates."""
    index = one_of(rng, {0.5: 3, log_uniform(rng, 0.4, 2): 3, widening(rng, 1.5, 25, n * band): 4})
    rate = band / (1.1 * index + (0.65 if index < 0.6 else rng.uniform(0.7, 2.2)))
    levels = held(_binary(rng, int(n * rate) + 2), n, rate)
    if rng.random() < 0.3:  # a synthesiser's loop
        levels = smoothed(levels, rate * log_uniform(rng, 1.2, 5), causal=True)
    if index > 1.5 and rng.random() < 0.15:  # two oscillators
        return phasor(np.sign(levels) * (np.pi * index * rate * np.arange(n) + 1))
    return Fsk(index).modulate(levels, rate)


def gfsk(rng: Generator, n: int, band: float) -> np.ndarray:
    """Two tones with smooth changes."""
    index = one_of(rng, {0.5: 3.5, rng.uniform(0.22, 0.45): 2.5, log_uniform(rng, 0.45, 4): 4})
    bandwidth_time = one_of(rng, {0.3: 2, 0.35: 2, 0.5: 3, rng.uniform(0.12, 0.7): 3})
    rate = band / min(0.2 + (1.1 + bandwidth_time) * index, 0.7 + index)
    levels = smoothed(held(_binary(rng, int(n * rate) + 2), n, rate), rate * bandwidth_time)
    return Fsk(index).modulate(_through_audio(rng, levels, rate), rate)


def fsk4(rng: Generator, n: int, band: float) -> np.ndarray:
    """Four tones: the filtered kind of digital voice, and the plain kind of pagers and beacons."""
    filtered = rng.random() < 0.5
    index = rng.uniform(0.2, 0.4) if filtered else log_uniform(rng, 0.15, 5)
    rate = band / (3 * index + 0.75)
    count = int(n * rate) + 40
    symbols = line_codes.bits(rng, 2 * count).reshape(-1, 2) @ np.array([4, 2], np.float32) - 3
    if rng.random() < 0.3:
        symbols = line_codes.with_preambles(rng, symbols, np.array([3, -3], np.float32))
    if filtered:
        times, pulse = _nyquist(rng, n, rate, one_of(rng, {0.2: 3, 0.5: 1, rng.uniform(0.15, 0.7): 1}))
        levels = pulse.train(symbols[None], times)[0]
    else:
        levels = smoothed(held(symbols, n, rate), rate * log_uniform(rng, 0.2, 8))
    return Fsk(index).modulate(_through_audio(rng, levels, rate), rate)


def many_tones(rng: Generator, n: int, band: float) -> np.ndarray:
    """FSK with 8 to 64 tones: orthogonal ones, or the close and rounded ones of M-ary CPM."""
    tones = one_of(rng, {8: 4, 16: 3, 32: 1, 64: 1})
    index = one_of(rng, {1.0: 3, 0.5: 2, log_uniform(rng, 0.1, 8): 3})
    rate = max(band / ((tones - 1) * index + 1), 12 / n)
    levels = held(rng.integers(tones, size=int(n * rate) + 2) / (tones - 1) - 0.5, n, rate)
    bandwidth_time = rng.uniform(0.2, 0.7) if rng.random() < 0.35 else log_uniform(rng, 1, 20)
    return frequency_modulate((band - rate) * smoothed(levels, rate * bandwidth_time))


def far_tones(rng: Generator, n: int, band: float) -> np.ndarray:
    """FSK whose two or four tones lie many symbol rates apart."""
    rate, tones = band / widening(rng, 8, 300, n * band), rng.choice([2, 2, 4])
    levels = held(rng.integers(tones, size=int(n * rate) + 2) / (tones - 1) - 0.5, n, rate)
    return frequency_modulate((band - 2 * rate) * levels)


def _binary(rng: Generator, count: int) -> np.ndarray:
    chips = one_of(rng, {line_codes.bits: 8, line_codes.manchester: 1.5, line_codes.pulse_width: 0.5})(
        rng, count
    )
    if rng.random() < 0.45:
        chips = line_codes.with_preambles(rng, chips, np.array([True, False]))
    if rng.random() < 0.1:  # idling on one tone
        chips = line_codes.with_pauses(rng, chips)
    return 2.0 * chips - 1


def _through_audio(rng: Generator, levels: np.ndarray, rate: float) -> np.ndarray:
    """Now and then, data that reaches the modulator through a coupling capacitor and with some hiss."""
    if rng.random() > 0.15:
        return levels
    hiss = wander(rng, len(levels), len(levels) * rate * rng.uniform(1, 4)) * decibels(rng, -30, -10)
    return levels - smoothed(levels, rate * log_uniform(rng, 1e-3, 2e-2), causal=True) + levels.std() * hiss
