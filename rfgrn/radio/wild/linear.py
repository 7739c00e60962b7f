"""Emitters of PAM, PSK and QAM."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.random import Generator

from rfgrn.radio.constellations import psk
from rfgrn.radio.dsp import phasor
from rfgrn.radio.pulses import HALF_SPAN, Pulse, raised_cosine, root_raised_cosine
from rfgrn.radio.wild import codes
from rfgrn.radio.wild.draws import log_uniform, one_of, smoothed, widening


@dataclass(frozen=True, eq=False)
class LinearEmitter:
    """Symbols from one of `alphabets`: any roll-off or, for a share `square`, square or rounded pulses."""

    alphabets: tuple[np.ndarray, ...]
    square: float = 0.0
    variant: Literal["plain", "staggered", "turning"] = "plain"

    def __call__(self, rng: Generator, n: int, band: float) -> np.ndarray:
        square = rng.random() < self.square
        roll_off = one_of(rng, {0.35: 2, rng.uniform(0.1, 0.5): 6, rng.uniform(0.5, 1): 2})
        rounded = square and rng.random() < 0.35
        if square:
            rate = band / (rng.uniform(1, 2.1) if rounded else widening(rng, 1.6, 25, n * band))
        else:
            rate = band / (1 + 0.55 * roll_off)
        symbols = self._symbols(rng, int(n * rate) + 3 * HALF_SPAN, plain=square)
        if square:
            cutoff = rate * (rng.uniform(0.35, 0.9) if rounded else log_uniform(rng, 0.6, 20))
            i, q = (smoothed(codes.held(part, n, rate), cutoff) for part in (symbols.real, symbols.imag))
        else:
            iq = shaped(rng, symbols, n, rate, roll_off=roll_off)
            i, q = iq.real, iq.imag
        return i + 1j * (np.roll(q, round(0.5 / rate)) if self.variant == "staggered" else q)

    def _symbols(self, rng: Generator, count: int, *, plain: bool) -> np.ndarray:
        points = self.alphabets[rng.integers(len(self.alphabets))]
        order = len(points).bit_length() - 1
        if len(points) == 2 and rng.random() < 0.15:
            symbols = points[codes.manchester(rng, count).astype(int)]
        elif len(points) == 2**order and rng.random() < (0.7 if plain else 0.25):
            symbols = points[codes.bits(rng, order * count).reshape(count, order) @ 2 ** np.arange(order)]
        else:
            symbols = rng.choice(points, count)
        if rng.random() < 0.25:
            symbols = codes.with_preambles(rng, symbols, points[np.abs(points).argmax()] * psk(2))
        if self.variant == "turning":
            symbols = symbols * phasor(np.pi / 4 * (np.arange(count) % 8))
        return symbols.astype(np.complex64)


def shaped(rng: Generator, symbols: np.ndarray, n: int, rate: float, *, roll_off: float = 0.35) -> np.ndarray:
    """`n` samples of `symbols` under root-raised-cosine pulses or, at times, whole raised-cosine ones."""
    pulse = _pulse(round(20 * roll_off), root=rng.random() < 0.85)
    return pulse.train(symbols[None], HALF_SPAN + rng.random() + rate * np.arange(n)[None])[0]


@cache
def _pulse(twentieths: int, *, root: bool) -> Pulse:
    return (root_raised_cosine if root else raised_cosine)(twentieths / 20)
