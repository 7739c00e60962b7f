"""Emitters of AM, SSB, FM and bare carriers."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator
from scipy import fft

from rfgrn.radio.dsp import phasor
from rfgrn.radio.synthesis.audio import Source, hiss, modem, music, programme, speech, tones, video
from rfgrn.radio.synthesis.constellations import pam
from rfgrn.radio.synthesis.draws import decibels, log_uniform, one_of, wander
from rfgrn.radio.synthesis.impairments import BURST_MARGIN, shift_carrier
from rfgrn.radio.synthesis.modulators import Am, Fm, frequency_modulate
from rfgrn.radio.synthesis.pulses import HALF_SPAN, root_raised_cosine, smoothed

_STEREO_PILOT_HZ = 19e3
_LEVELS_PULSE = root_raised_cosine(0.1)


def double_sideband(rng: Generator, n: int, band: float) -> np.ndarray:
    """Sound, a modem's tones or video on a carrier."""
    if rng.random() < 0.1:
        return _video(rng, n, band / log_uniform(rng, 0.7, 12), band).astype(np.complex64)
    sound = _broadcast(rng, n, band, {speech: 5, music: 2.5, tones: 0.7, modem: 0.5, hiss: 1.5})
    return Am(carrier=1).modulate(log_uniform(rng, 0.07, 0.6) * sound)


def suppressed_carrier(rng: Generator, n: int, band: float) -> np.ndarray:
    """Both sidebands of sound, and no carrier."""
    return Am(carrier=0).modulate(_broadcast(rng, n, band, {speech: 4, music: 2, hiss: 3}))


def _broadcast(rng: Generator, n: int, band: float, sources: Mapping[Source, float]) -> np.ndarray:
    top_hz = log_uniform(rng, 2700, 9000)
    rate_hz = 2 * min(top_hz, log_uniform(rng, 1500, 12000)) / band
    return programme(rng, n, rate_hz, (log_uniform(rng, 10, 300), top_hz), sources)


def _video(rng: Generator, n: int, line_rate: float, cutoff: float) -> np.ndarray:
    return smoothed(video(rng, 4 * n, line_rate / 4), cutoff / 4)[::4]


def vestigial_sideband(rng: Generator, n: int, band: float) -> np.ndarray:
    """One sideband and a vestige of the other: ATSC's eight levels with their pilot, television, or sound."""
    style = one_of(rng, {"levels": 5, "video": 2, "sound": 2})
    vestige = 0.058 if style == "levels" and rng.random() < 0.7 else rng.uniform(0.05, 0.25)
    top = band / (1 + 0.3 * vestige)
    if style == "levels":
        order = one_of(rng, {8: 4, 4: 1, 16: 0.5})
        levels = rng.choice(pam(order).real, int(2 * n * top) + 3 * HALF_SPAN) + rng.choice([0.27, 0.27, 0])
        times = HALF_SPAN + 2 * top * np.arange(n)[None]
        real = _LEVELS_PULSE.train(levels[None].astype(np.float32), times)[0]
    elif style == "video":
        real = _video(rng, n, top / log_uniform(rng, 20, 300), top)
    else:
        top_hz = log_uniform(rng, 3000, 9000)
        sound = programme(rng, n, top_hz / top, (30, top_hz), {speech: 1, music: 1, hiss: 2}).real
        real = sound + log_uniform(rng, 0.5, 5)
    into_edge = np.clip(fft.fftfreq(n) / (2 * vestige * top) + 0.5, 0, 1)
    return shift_carrier(fft.ifft(fft.fft(real) * np.sin(np.pi / 2 * into_edge)), -top / 2)


def single_sideband(rng: Generator, n: int, band: float) -> np.ndarray:
    """An upper sideband; the receiver mirrors half of all frames."""
    top_hz = rng.uniform(2400, 3400) if rng.random() < 0.6 else log_uniform(rng, 3000, 9000)
    width_hz = min(top_hz, log_uniform(rng, 1800, 8000))
    # A steady tone on a sideband is a carrier, a modem's is FSK, and hiss is noise.
    sound = programme(rng, n, width_hz / band, (log_uniform(rng, 60, 350), top_hz), {speech: 7, music: 1})
    modulator = Am(carrier=decibels(rng, -20, 6) if rng.random() < 0.1 else 0, single_sideband=True)
    return shift_carrier(modulator.modulate(sound), -band / 2 * rng.uniform(0.8, 1.2))


def narrow_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """Voice radio: a deviation near the audio's own bandwidth, a limiter and at times a squelch tone."""
    peak_hz, level = rng.uniform(1500, 5500), log_uniform(rng, 0.1, 0.7)
    rate_hz = (3 * min(level, 0.5) * peak_hz + rng.uniform(1000, 5000)) / band
    emphasis_hz = float(rng.choice([300, 2100, 1e9]))
    sources: dict[Source, float] = {speech: 7, music: 0.7, tones: 0.8, hiss: 1.5}
    sound = programme(rng, n, rate_hz, (rng.uniform(80, 300), 3200), sources, emphasis_hz=emphasis_hz).real
    message = np.tanh(level * sound)
    if rng.random() < 0.3:
        message += 0.15 * np.sin(
            2 * np.pi * rng.uniform(67, 250) / rate_hz * np.arange(n) + rng.uniform(0, 7)
        )
    return Fm(peak_hz).modulate(message, rate_hz)


def audio_fsk(rng: Generator, n: int, band: float) -> np.ndarray:
    """A modem's tones through an FM voice radio."""
    peak_hz, emphasis_hz = log_uniform(rng, 900, 5500), float(rng.choice([300, 2100, 1e9, 1e9]))
    rate_hz = (2 * peak_hz + rng.uniform(2000, 4500)) / band
    sound = programme(rng, n, rate_hz, (100, rng.uniform(3000, 6000)), {modem: 1}, emphasis_hz=emphasis_hz)
    return Fm(peak_hz).modulate(sound.real / (2**0.5 * sound.real.std()), rate_hz)


def _noise_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """FM by a flat, dense programme, whose rms deviation is a fraction or a multiple of its bandwidth."""
    index = log_uniform(rng, 0.4, 8)
    top = band / (rng.uniform(3, 5) * index + 1)
    sound = programme(rng, n, 5000 / top, (5, 5000), {hiss: 1}).real
    return frequency_modulate(sound * (index * top / sound.std()))


def wide_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """Broadcast FM, mono or stereo. Some of it is far wider than the band that the receiver passes."""
    if rng.random() < 0.2:
        return _noise_fm(rng, n, band)
    level, stereo = log_uniform(rng, 0.1, 0.55), rng.random() < 0.5
    width_hz = 3.5 * level * 75e3 + (rng.uniform(20e3, 70e3) if stereo else rng.uniform(5e3, 20e3))
    rate_hz = width_hz / band * (rng.uniform(0.3, 0.7) if rng.random() < 0.12 else 1)

    def channel() -> np.ndarray:
        emphasis_hz = float(rng.choice([2122, 3183, 1e9]))
        sources: dict[Source, float] = {speech: 3.5 if stereo else 6.5, music: 4, tones: 0.7, hiss: 0.7}
        sound = programme(rng, n, rate_hz, (30, 15e3), sources, emphasis_hz=emphasis_hz)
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


def boxed_carrier(rng: Generator, n: int, band: float) -> np.ndarray:
    """A carrier in the box that the detector gives a bare one: some hundred cycles, however long it lasts."""
    return carrier(rng, min(n, 2 * BURST_MARGIN + int(log_uniform(rng, 50, 200) / band)), band)


def tone_am(rng: Generator, n: int, band: float) -> np.ndarray:
    """A signal generator's or a beacon's AM: a carrier and two lines."""
    return Am(carrier=1).modulate(rng.uniform(0.2, 1) * np.cos(np.pi * band * np.arange(n)))


def tone_fm(rng: Generator, n: int, band: float) -> np.ndarray:
    """FM by one tone: a comb of lines, as wide as Carson's rule says."""
    index = log_uniform(rng, 0.5, 5 if rng.random() < 0.7 else 100)
    return phasor(index * np.sin(np.pi * band / (index + 1) * np.arange(n)))
