"""What analog transmitters carry: speech, music, tones and video.

Speech follows the source-filter model (Fant, 1960): a pitch's harmonics pass three resonances, the formants.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator
from scipy import fft

from rfgrn.radio.dsp import phasor
from rfgrn.radio.synthesis import line_codes
from rfgrn.radio.synthesis.draws import decibels, log_uniform, one_of, wander
from rfgrn.radio.synthesis.pulses import held

type Source = Callable[[Generator, int], np.ndarray]

VOWEL_RATE_HZ = 25_000.0
_RATE_HZ = 24_000.0  # of speech, music and tones, before `programme` resamples them
_FORMANTS_HZ = ((300.0, 900.0, 2300.0), (850.0, 2300.0, 3100.0))  # lowest and highest of each
_MARGIN = 1.05  # the end of a piece wraps round, and is left unused


def _formants(rng: Generator, hz: np.ndarray, half_widths_hz: tuple[float, float, float]) -> np.ndarray:
    """The responses at `hz`, (..., n), of three resonators with random centres for each row: (..., 3, n)."""
    centres_hz = rng.uniform(*_FORMANTS_HZ, (*hz.shape[:-1], 3)).astype(np.float32)
    detuning = (hz[..., None, :] - centres_hz[..., None]) / np.array(half_widths_hz, np.float32)[:, None]
    return 1 / (1 + 1j * detuning)


def vowels(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """One held vowel a frame, between 300 and 3400 Hz and 0 to 12 dB below full scale.

    Parameters
    ----------
    rng : Generator
    shape : (n_frames, n_samples)
        Samples are at `VOWEL_RATE_HZ`.

    Returns
    -------
    ndarray of that shape, complex64
        The analytic signal, whose real part is the sound. Its magnitude never passes 1.
    """
    n_frames, n_samples = shape
    hz = (rng.uniform(100, 260, (n_frames, 1)) * np.arange(1, 35)).astype(np.float32)
    amplitude = np.array([1, 0.5, 0.25]) @ _formants(rng, hz, (80, 80, 80)).real
    amplitude *= (hz >= 300) & (hz <= 3400)
    amplitude *= 10 ** (rng.uniform(-12, 0, (n_frames, 1)) / 20) / amplitude.sum(1, keepdims=True)

    start = amplitude.astype(np.float32) * phasor(rng.uniform(0, 2 * np.pi, amplitude.shape))
    harmonics = phasor(2 * np.pi / VOWEL_RATE_HZ * hz[..., None] * np.arange(n_samples, dtype=np.float32))
    return (start[:, None] @ harmonics)[:, 0]


def speech(rng: Generator, n: int) -> np.ndarray:
    """Syllables of one voice, with hisses and pauses: about unit power while it talks."""
    pieces: list[np.ndarray] = []
    pitch_hz, pauses = log_uniform(rng, 80, 260), rng.choice([0, 0.15, 0.3])
    skipped, brightness_hz = rng.integers(2000), log_uniform(rng, 200, 2000)
    lilt, breath = log_uniform(rng, 0.015, 0.15), log_uniform(rng, 5e-4, 0.02)
    while sum(len(piece) for piece in pieces) < n + skipped:
        size = 512 * int(rng.integers(3, 13))
        hz = fft.rfftfreq(size, 1 / _RATE_HZ).astype(np.float32)
        if rng.random() < 0.8:
            cycles = np.cumsum(pitch_hz / _RATE_HZ * np.exp(lilt * wander(rng, size, 1.5)))
            source = np.diff(np.floor(cycles), prepend=0) + breath * rng.standard_normal(size)
            formants = _formants(rng, hz, (45, 60, 90))
            strengths = np.array([1, decibels(rng, -14, 0), decibels(rng, -22, -6)], np.float32)
            response = (strengths @ formants + 0.3 / (1 + 1j * hz / 200)) / (
                1 + 1j * hz / (3 * brightness_hz)
            )
            loudness = decibels(rng, -9, 3)
        else:
            source = rng.standard_normal(size)
            response = 1 / (1 + ((hz - rng.uniform(2000, 6000)) / 1500) ** 2)
            loudness = decibels(rng, -20, -5)
        syllable = fft.irfft(fft.rfft(source.astype(np.float32)) * response, size)
        arch = np.sin(np.linspace(0.05, 3.1, size, dtype=np.float32)) ** np.float32(rng.uniform(0.2, 1))
        pieces.append(syllable * arch * (loudness / syllable.std()))
        if rng.random() < pauses:
            pieces.append(np.zeros(int(log_uniform(rng, 500, 10_000)), np.float32))
    room = decibels(rng, -50, -20) * rng.standard_normal(n, dtype=np.float32)
    return np.concatenate(pieces)[skipped : skipped + n] + room


def music(rng: Generator, n: int) -> np.ndarray:
    """Notes with overtones, over noise that falls towards the treble: about unit power."""
    hz = fft.rfftfreq(n, 1 / _RATE_HZ)
    spectrum = rng.standard_normal((len(hz), 2)).view(complex)[:, 0] * decibels(rng, -30, 0)
    notes = np.outer(
        np.exp(rng.uniform(np.log(60), np.log(1200), rng.integers(2, 7))), np.arange(1, 7)
    ).ravel()
    spectrum[np.searchsorted(hz, notes)] += (
        len(hz) ** 0.5 / 8 * rng.standard_normal(2 * len(notes)).view(complex)
    )
    spectrum[0] = 0
    sound = fft.irfft(spectrum / (1 + hz / log_uniform(rng, 200, 2500)), n)
    return sound / sound.std() * np.exp(0.3 * wander(rng, n, 8 * n / _RATE_HZ))


def hiss(rng: Generator, n: int) -> np.ndarray:
    """White noise, for a dense or scrambled programme: about unit power in a speech channel."""
    return 1.7 * rng.standard_normal(n)


def modem(rng: Generator, n: int) -> np.ndarray:
    """A tone that hops between two pitches, as in Bell 202, FFSK and radioteletype: unit power."""
    middle_hz = rng.uniform(1100, 2200)
    baud, index = one_of(
        rng, {(middle_hz / 1.417, 0.833): 3, (middle_hz / 1.25, 0.5): 2, (middle_hz / 0.75, 0.5): 1,
        (middle_hz * log_uniform(rng, 0.1, 0.7), rng.uniform(0.5, 1.5)): 3},
    )  # fmt: skip
    rate = baud / _RATE_HZ
    data = line_codes.bits(rng, int(n * rate) + 2)
    if rng.random() < 0.25:  # the flags before a packet
        lead = rng.integers(len(data))
        data[:lead] = np.arange(lead) % 8 > 0
    hz = middle_hz + baud * index * (held(data, n, rate) - 0.5)
    return 2**0.5 * np.sin(2 * np.pi / _RATE_HZ * np.cumsum(hz, dtype=float) + rng.uniform(0, 7))


def tones(rng: Generator, n: int) -> np.ndarray:
    """Steady tones, a buzz, or a fax's tone that fades: unit power."""
    style, hz = one_of(rng, {"one": 3, "two": 1.5, "buzz": 1.5, "fax": 1}), log_uniform(rng, 300, 2400)
    radians = 2 * np.pi / _RATE_HZ * (hz / 6 if style == "buzz" else hz) * np.arange(n) + rng.uniform(0, 7)
    sound = np.sin(radians)
    if style == "two":
        sound += np.sin(radians * rng.uniform(1.2, 2))
    elif style == "buzz":
        sound = np.interp(
            radians, np.sort(rng.uniform(0, 2 * np.pi, 8)), rng.standard_normal(8), period=2 * np.pi
        )
    elif style == "fax":
        sound *= 1 + 0.4 * wander(rng, n, n * hz / _RATE_HZ * rng.uniform(0.02, 0.8))
    return (sound - sound.mean()) / (sound.std() + 1e-3)


def programme(
    rng: Generator,
    n: int,
    rate_hz: float,
    band_hz: tuple[float, float],
    sources: Mapping[Source, float],
    *,
    emphasis_hz: float = 1e9,
) -> np.ndarray:
    """`n` samples at `rate_hz` of an analytic signal whose real part is sound of about unit power.

    Parameters
    ----------
    band_hz : (low, high)
        The audio passband.
    sources : mapping
        How often each source is chosen.
    emphasis_hz : float
        Above this the treble is raised by 6 dB an octave.
    """
    size = fft.next_fast_len(int(_MARGIN * n))
    count = max(round(size * _RATE_HZ / rate_hz), 32)
    sound = one_of(rng, sources)(rng, count)
    if rng.random() < 0.4:  # a compressor
        drive = rng.uniform(0.5, 2)
        sound = np.tanh(drive * sound) * (1 + drive**2) ** 0.5 / drive
    spectrum = fft.rfft(sound.astype(np.float32))[: size // 2]
    hz = np.arange(len(spectrum), dtype=np.float32) * (_RATE_HZ / count) + 1
    response = (1 + 1j * hz / emphasis_hz) / abs(1 + 800j / emphasis_hz)
    response /= np.sqrt((1 + (band_hz[0] / hz) ** 6) * (1 + np.minimum(hz / band_hz[1], 5) ** 24))
    return fft.ifft(spectrum * response * (2 * size / count), size)[(size - n) // 2 :][:n]


def video(rng: Generator, n: int, line_rate: float) -> np.ndarray:
    """Television's envelope, with the sync pulses at 1. `line_rate` is in lines a sample."""
    line, place = np.divmod(rng.uniform(0, 312) + line_rate * np.arange(n), 1)
    picture = np.interp(place, np.linspace(0, 1, 8), rng.uniform(0.15, 0.7, 8))
    picture += 0.12 * wander(rng, n, n * line_rate / 30) + 0.04 * wander(rng, n, n * line_rate)
    blank = (place < 0.18) | (line % 312 < 25)
    return np.where((place < 0.075) | (line % 312 < 3), 1, np.where(blank, 0.75, picture.clip(0.1, 0.72)))
