"""The families of modulation. Each draws a message and turns it into a waveform."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rfgrn.radio.constellations import apsk, ask, cross_qam, pam, psk, square_qam
from rfgrn.radio.dsp import phasor
from rfgrn.radio.pulses import Pulse, gaussian_triangle, raised_cosine, triangle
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


# Every modulation that the generator makes, under its canonical name. A new one is one row.


MODULATIONS: dict[str, Modulator] = {
    "OOK": Linear(ask(2)),
    "4ASK": Linear(ask(4)),
    "8ASK": Linear(ask(8)),
    "PAM4": Linear(pam(4)),
    "BPSK": Linear(psk(2)),
    "QPSK": Linear(psk(4)),
    "8PSK": Linear(psk(8)),
    "16PSK": Linear(psk(16)),
    "32PSK": Linear(psk(32)),
    "OQPSK": Staggered(square_qam(4)),
    "QAM16": Linear(square_qam(16)),
    "QAM32": Linear(cross_qam(32)),
    "QAM64": Linear(square_qam(64)),
    "QAM128": Linear(cross_qam(128)),
    "QAM256": Linear(square_qam(256)),
    # Ring sizes and radii after DVB-S2 (16, 32) and DVB-S2X (64, 128).
    "APSK16": Linear(apsk((4, 12), (1, 2.57))),
    "APSK32": Linear(apsk((4, 12, 16), (1, 2.84, 5.27))),
    "APSK64": Linear(apsk((4, 12, 20, 28), (1, 2.4, 4.3, 7))),
    "APSK128": Linear(apsk((16, 16, 16, 16, 16, 48), (1, 1.715, 2.118, 2.681, 2.75, 3.819))),
    "CPFSK": Fsk(0.5, triangle()),
    "GFSK": Fsk(0.8 / np.pi, gaussian_triangle(0.35)),  # RadioML 2016's 0.1 rad a sample, 8 samples a symbol
    "GMSK": Fsk(0.5, gaussian_triangle(0.3)),
    "AM-DSB": DoubleSideband(carrier=1),
    "AM-DSB-WC": DoubleSideband(carrier=1),
    "AM-DSB-SC": DoubleSideband(carrier=0),
    "AM-SSB": UpperSideband(carrier=0),
    "AM-SSB-WC": UpperSideband(carrier=1),
    "AM-SSB-SC": UpperSideband(carrier=0),
    "FM": Fm(deviation_hz=5e3),
    "WBFM": Fm(deviation_hz=75e3),
}
