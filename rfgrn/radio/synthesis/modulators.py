"""The families of modulation, and the table of those that have a name.

Each draws a message and turns it into a waveform. An emitter that shapes a message of its own gives it to
`modulate`, which is the last step of `waveform`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rfgrn.radio.dsp import phasor
from rfgrn.radio.synthesis.audio import VOWEL_RATE_HZ, vowels
from rfgrn.radio.synthesis.constellations import apsk, ask, cross_qam, pam, psk, square_qam
from rfgrn.radio.synthesis.pulses import Pulse, Rectangular, gaussian, raised_cosine

_UNFILTERED = Rectangular()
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

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse | Rectangular) -> np.ndarray:
        return pulse.train(message, times)


class Staggered(Linear):
    """A linear modulation whose Q lags I by half a symbol, as in OQPSK."""

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse | Rectangular) -> np.ndarray:
        return pulse.train(message.real, times) + 1j * pulse.train(message.imag, times - 0.5)


class Rotating(Linear):
    """A linear modulation whose alphabet turns by half its spacing with each symbol: π/4-DQPSK, π/2-BPSK."""

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse | Rectangular) -> np.ndarray:
        steps = np.arange(message.shape[1]) % (2 * len(self.points))
        return pulse.train(message * phasor(np.pi / len(self.points) * steps), times)


def frequency_modulate(cycles_per_sample: np.ndarray) -> np.ndarray:
    """exp(2πj Σ f), a carrier of continuous phase whose frequency is given along the last axis."""
    return phasor(2 * np.pi * np.cumsum(cycles_per_sample, axis=-1, dtype=float))


@dataclass(frozen=True)
class Fsk:
    """Continuous-phase FSK: a symbol of ±1 turns the phase by ±π `index`, under `frequency_pulse`."""

    index: float
    frequency_pulse: Pulse | Rectangular = _UNFILTERED

    def message(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        return rng.choice(np.array([-1, 1], np.float32), shape)

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        rate = times[:, 1:2] - times[:, :1]  # a sample adds the phase of the interval that ends with it
        return self.modulate(self.frequency_pulse.train(message, times - rate / 2), rate)

    def modulate(self, levels: np.ndarray, rate: float | np.ndarray) -> np.ndarray:
        """The waveform of `levels`, which are symbols that have been shaped at `rate` symbols a sample."""
        return frequency_modulate(levels * (self.index * rate / 2))


class _Analog:
    def message(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        return vowels(rng, shape)


@dataclass(frozen=True)
class Am(_Analog):
    """AM: `carrier` plus the audio or, with `single_sideband`, plus only its positive frequencies."""

    carrier: float
    single_sideband: bool = False

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        return self.modulate(
            _AUDIO_INTERPOLATOR.train(message if self.single_sideband else message.real, times)
        )

    def modulate(self, audio: np.ndarray) -> np.ndarray:
        """The waveform of analytic `audio`. With both sidebands, overmodulation cuts the carrier off."""
        iq = self.carrier + (audio if self.single_sideband else audio.real)
        if self.carrier and not self.single_sideband:
            iq = np.maximum(iq, 0)
        return iq.astype(np.complex64, copy=False)


@dataclass(frozen=True)
class Fm(_Analog):
    """FM: full-scale audio moves the frequency by `deviation_hz`."""

    deviation_hz: float

    def waveform(self, message: np.ndarray, times: np.ndarray, pulse: Pulse) -> np.ndarray:
        rate_hz = VOWEL_RATE_HZ / (times[:, 1:2] - times[:, :1])
        return self.modulate(_AUDIO_INTERPOLATOR.train(message.real, times), rate_hz)

    def modulate(self, audio: np.ndarray, rate_hz: float | np.ndarray) -> np.ndarray:
        """The waveform of real `audio` that is sampled at `rate_hz`."""
        return frequency_modulate(audio * (self.deviation_hz / rate_hz))


# Under their canonical names. A new modulation for `generate_dataset` is one row.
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
    "CPFSK": Fsk(0.5),
    "GFSK": Fsk(0.8 / np.pi, gaussian(0.35)),  # RadioML 2016's 0.1 rad a sample, 8 samples a symbol
    "GMSK": Fsk(0.5, gaussian(0.3)),
    "AM-DSB": Am(carrier=1),
    "AM-DSB-WC": Am(carrier=1),
    "AM-DSB-SC": Am(carrier=0),
    "AM-SSB": Am(carrier=0, single_sideband=True),
    "AM-SSB-WC": Am(carrier=1, single_sideband=True),
    "AM-SSB-SC": Am(carrier=0, single_sideband=True),
    "FM": Fm(deviation_hz=5e3),
    "WBFM": Fm(deviation_hz=75e3),
}
