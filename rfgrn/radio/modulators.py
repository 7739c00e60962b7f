"""The families of modulation. Each draws a message and turns it into a waveform."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rfgrn.radio.iq import phasor
from rfgrn.radio.pulses import Pulse, raised_cosine
from rfgrn.radio.speech import AUDIO_RATE_HZ, speech

# Flat up to a quarter of the audio rate, which is well above the speech band.
_AUDIO_INTERPOLATOR = raised_cosine(0.5)


class Modulator(Protocol):
    """Times are in symbol periods; an analog message has one audio sample in each."""

    def message(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Random symbols or audio of shape (n_frames, n_symbols)."""

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        """Complex64 baseband at `times`, (n_frames, length). Only linear modulations use `pulse`."""


@dataclass(frozen=True, eq=False)
class Linear:
    """ASK, PAM, PSK, QAM and APSK: equally likely `points`, each carried by one pulse."""

    points: np.ndarray

    def message(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        return rng.choice(self.points, shape)

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        return pulse.train(message, times)


class Staggered(Linear):
    """A linear modulation whose Q lags I by half a symbol, as in OQPSK."""

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        return pulse.train(message.real, times) + 1j * pulse.train(message.imag, times - 0.5)


@dataclass(frozen=True)
class Fsk:
    """Binary continuous-phase FSK: each symbol turns the phase by ±π `index`, along `phase_path`."""

    index: float
    phase_path: Pulse

    def message(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        return rng.choice(np.array([-1, 1], np.float32), shape)

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        return phasor(np.pi * self.index * self.phase_path.train(message.cumsum(axis=1), times))


class _Analog:
    def message(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        return speech(rng, shape)


@dataclass(frozen=True)
class DoubleSideband(_Analog):
    """AM: `carrier` plus the audio. A carrier of 1 is never overmodulated."""

    carrier: float

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        return (self.carrier + _AUDIO_INTERPOLATOR.train(message.real, times)).astype(np.complex64)


@dataclass(frozen=True)
class UpperSideband(_Analog):
    """SSB: `carrier` plus the audio's positive frequencies."""

    carrier: float

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        return self.carrier + _AUDIO_INTERPOLATOR.train(message, times)


@dataclass(frozen=True)
class Fm(_Analog):
    """FM: full-scale audio moves the frequency by `deviation_hz`."""

    deviation_hz: float

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        frequency_hz = self.deviation_hz * _AUDIO_INTERPOLATOR.train(message.real, times)
        step_s = np.diff(times, axis=1, prepend=times[:, :1]) / AUDIO_RATE_HZ
        return phasor(2 * np.pi * np.cumsum(frequency_hz * step_s, axis=1))
