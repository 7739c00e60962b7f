"""Emitters that switch a carrier's amplitude or frequency."""

import numpy as np
from numpy.random import Generator

from rfgrn.radio.dsp import phasor
from rfgrn.radio.wild import codes
from rfgrn.radio.wild.draws import decibels, log_uniform, one_of, smoothed, wander, widening
from rfgrn.radio.wild.linear import shaped

_OOK_CODES = {
    codes.bits: 2.5,
    codes.manchester: 2,
    codes.pulse_width: 3,
    codes.pulse_distance: 1.5,
    codes.morse: 1.2,
    codes.time_signal: 0.7,
}
_BARKER = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])
_ADS_B_PREAMBLE = np.array([1, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0], bool)


def ook(rng: Generator, n: int, band: float) -> np.ndarray:
    """On-off keying and two-level ASK, from the oscillators of cheap remotes too."""
    filtered = rng.random() < 0.15
    rate = band / (rng.uniform(1.1, 1.6) if filtered else widening(rng, 1.4, 80, 1.7 * n * band))
    chips = one_of(rng, _OOK_CODES)(rng, int(n * rate) + 40)
    if rng.random() < 0.25:
        chips = codes.with_preambles(rng, chips, np.array([True, False]))
    if rng.random() < 0.4:
        chips = codes.with_pauses(rng, chips)
    leak = one_of(rng, {0.0: 6, decibels(rng, -35, -15): 2, rng.uniform(0.15, 0.65): 2})
    if filtered:
        return shaped(rng, (leak + (1 - leak) * chips).astype(np.complex64), n, rate)

    on = smoothed(codes.held(chips, n, rate), rate * log_uniform(rng, 0.6, 20), causal=rng.random() < 0.5)
    settling = on - smoothed(
        on, rate * log_uniform(rng, 0.05, 2), causal=True
    )  # jumps at each edge, and decays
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
    if rng.random() < 0.12:  # a noisy oscillator, or a time signal's phase code
        code_rate = band * rng.uniform(0.1, 1)
        code = codes.held(codes.bits(rng, int(n * code_rate) + 2), n, code_rate) - 0.5
        radians += rng.uniform(0.1, 0.7) * (code if rng.random() < 0.5 else wander(rng, n, n * code_rate) / 2)
    if not leak and rng.random() < 0.5:  # it starts anew for each pulse
        starts = np.cumsum(np.diff(on > 0.05, prepend=False) & (on > 0.05))
        radians += rng.uniform(0, 2 * np.pi, starts[-1] + 1).astype(np.float32)[starts]
    return amplitude * phasor(radians)


def pulse(rng: Generator, n: int, band: float) -> np.ndarray:
    """Radar, and transponders: pulses about as short as the band allows, or rare ones."""
    return _transponders(rng, n, band) if rng.random() < 0.5 else radar(rng, n, band)


def radar(rng: Generator, n: int, band: float) -> np.ndarray:
    inside = one_of(rng, {"plain": 8, "barker": 1, "pair": 1.5})
    width = (13 * rng.uniform(1, 2) if inside == "barker" else log_uniform(rng, 1, 14)) / band
    period = width / log_uniform(rng, 0.004, 0.09)
    gaps = period * (1 + rng.choice([0, 0, 0.1, 0.9]) * rng.uniform(-1, 1, int(n / period) + 1))
    starts = rng.uniform(0, min(period, n / 8)) + np.cumsum(gaps) - gaps[0]
    number = np.searchsorted(starts, np.arange(n), side="right") - 1
    age = (np.arange(n) - starts[number]) / width
    shape = ((age >= 0) & (age < 1) | (inside == "pair") & (abs(age - 3.9) < 0.5)).astype(np.float32)
    if inside == "barker":
        shape *= _BARKER[(13 * age).astype(int) % 13]
    gains = phasor(rng.uniform(0, 2 * np.pi, len(starts)) * rng.integers(2))
    gains *= np.exp(rng.choice([0, 0.5]) * wander(rng, len(starts), log_uniform(rng, 1, 30)))
    return smoothed(shape, band * log_uniform(rng, 0.25, 2)) * gains[number]


def mode_s(rng: Generator) -> np.ndarray:
    """The chips of one transponder's message."""
    return np.concatenate([_ADS_B_PREAMBLE, codes.manchester(rng, int(rng.choice([112, 224])))])


def _transponders(rng: Generator, n: int, band: float) -> np.ndarray:
    """Pulse-position messages of 56 or 112 bits, each from another aircraft."""
    messages: list[np.ndarray] = []
    rate, gains, offsets = band / log_uniform(rng, 0.7, 3), [], []
    silence = log_uniform(rng, 8, 1500)
    while sum(len(message) for message in messages) < n * rate + 2:
        messages.append(np.concatenate([mode_s(rng), np.zeros(int(rng.exponential(silence)), bool)]))
        gains.append(decibels(rng, -14, 0))
        offsets.append(rng.normal(0, 0.04) * rate)
    lengths = [len(message) for message in messages]
    on = codes.held(np.concatenate(messages) * np.repeat(gains, lengths), n, rate)
    return on * phasor(2 * np.pi * np.cumsum(codes.held(np.repeat(offsets, lengths), n, rate)))


def cpfsk(rng: Generator, n: int, band: float) -> np.ndarray:
    """Two tones with sharp changes, from MSK to a shift of many symbol rates."""
    index = one_of(rng, {0.5: 3, log_uniform(rng, 0.4, 2): 3, widening(rng, 1.5, 25, n * band): 4})
    rate = band / (1.1 * index + (0.65 if index < 0.6 else rng.uniform(0.7, 2.2)))
    levels = codes.held(_binary(rng, int(n * rate) + 2), n, rate)
    if rng.random() < 0.3:  # a synthesiser's loop
        levels = smoothed(levels, rate * log_uniform(rng, 1.2, 5), causal=True)
    radians = np.cumsum(levels) * np.float32(np.pi * index * rate)
    if index > 1.5 and rng.random() < 0.15:  # two oscillators
        radians = np.sign(levels) * (np.arange(n, dtype=np.float32) * np.float32(np.pi * index * rate) + 1)
    return phasor(radians)


def gfsk(rng: Generator, n: int, band: float) -> np.ndarray:
    """Two tones with smooth changes."""
    index = one_of(rng, {0.5: 3.5, rng.uniform(0.22, 0.45): 2.5, log_uniform(rng, 0.45, 4): 4})
    bandwidth_time = one_of(rng, {0.3: 2, 0.35: 2, 0.5: 3, rng.uniform(0.25, 0.7): 2})
    rate = band / min(0.2 + (1.1 + bandwidth_time) * index, 0.7 + index)
    levels = smoothed(codes.held(_binary(rng, int(n * rate) + 2), n, rate), rate * bandwidth_time)
    return phasor(np.cumsum(_through_audio(rng, levels, rate)) * np.float32(np.pi * index * rate))


def fsk4(rng: Generator, n: int, band: float) -> np.ndarray:
    """Four tones: the filtered kind of digital voice, and the plain kind of pagers and beacons."""
    filtered = rng.random() < 0.6
    index = rng.uniform(0.2, 0.4) if filtered else log_uniform(rng, 0.25, 4)
    rate = band / (3 * index + 0.75)
    count = int(n * rate) + 40
    symbols = codes.bits(rng, 2 * count).reshape(-1, 2) @ np.array([4, 2], np.float32) - 3
    if rng.random() < 0.3:
        symbols = codes.with_preambles(rng, symbols, np.array([3, -3], np.float32))
    if filtered:
        levels = shaped(
            rng, symbols, n, rate, roll_off=one_of(rng, {0.2: 3, 0.5: 1, rng.uniform(0.15, 0.7): 1})
        )
    else:
        levels = smoothed(codes.held(symbols, n, rate), rate * log_uniform(rng, 0.4, 8))
    return phasor(np.cumsum(_through_audio(rng, levels, rate)) * np.float32(np.pi * index * rate))


def many_tones(rng: Generator, n: int, band: float) -> np.ndarray:
    """FSK with 8 to 64 tones."""
    tones = 2 ** rng.integers(3, 7)
    rate = max(band / (tones * one_of(rng, {1: 3, log_uniform(rng, 0.3, 8): 2}) + 1), 12 / n)
    levels = codes.held(rng.integers(tones, size=int(n * rate) + 2) / (tones - 1) - 0.5, n, rate)
    return phasor(2 * np.pi * (band - rate) * np.cumsum(smoothed(levels, rate * log_uniform(rng, 1, 20))))


def _binary(rng: Generator, count: int) -> np.ndarray:
    chips = one_of(rng, {codes.bits: 8, codes.manchester: 1.5, codes.pulse_width: 0.5})(rng, count)
    if rng.random() < 0.45:
        chips = codes.with_preambles(rng, chips, np.array([True, False]))
    if rng.random() < 0.1:  # idling on one tone
        chips = codes.with_pauses(rng, chips)
    return 2.0 * chips - 1


def _through_audio(rng: Generator, levels: np.ndarray, rate: float) -> np.ndarray:
    """Now and then, data that reaches the modulator through a coupling capacitor and with some hiss."""
    if rng.random() > 0.15:
        return levels
    hiss = wander(rng, len(levels), len(levels) * rate * rng.uniform(1, 4)) * decibels(rng, -30, -10)
    return levels - smoothed(levels, rate * log_uniform(rng, 1e-3, 2e-2), causal=True) + levels.std() * hiss
