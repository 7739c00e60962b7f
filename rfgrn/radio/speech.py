"""A speech-like message for the analog modulations."""

import numpy as np

from rfgrn.radio.dsp import phasor

AUDIO_RATE_HZ = 25_000.0
BAND_HZ = (300.0, 3400.0)
_PITCH_HZ = (100.0, 260.0)
FORMANTS_HZ = ((300.0, 900.0, 2300.0), (850.0, 2300.0, 3100.0))  # lowest and highest of each
_FORMANT_HALF_WIDTH_HZ = 80.0
_FORMANT_GAINS = np.array([1.0, 0.5, 0.25])
_LOUDNESS_DB = (-12.0, 0.0)


def speech(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """One held vowel a frame: harmonics of a random pitch under three random formants.

    Parameters
    ----------
    rng : Generator
    shape : (n_frames, n_samples)
        Samples are at `AUDIO_RATE_HZ`.

    Returns
    -------
    ndarray of that shape, complex64
        The analytic signal, whose real part is the sound. Its magnitude never passes 1.
    """
    n_frames, n_samples = shape
    harmonics = np.arange(1, BAND_HZ[1] // _PITCH_HZ[0] + 1)
    frequency_hz = rng.uniform(*_PITCH_HZ, (n_frames, 1)) * harmonics

    formants_hz = rng.uniform(*FORMANTS_HZ, (n_frames, 1, len(_FORMANT_GAINS)))
    detuning = (frequency_hz[..., None] - formants_hz) / _FORMANT_HALF_WIDTH_HZ
    amplitude = 1 / (1 + detuning**2) @ _FORMANT_GAINS
    amplitude *= (frequency_hz >= BAND_HZ[0]) & (frequency_hz <= BAND_HZ[1])
    amplitude *= 10 ** (rng.uniform(*_LOUDNESS_DB, (n_frames, 1)) / 20) / amplitude.sum(1, keepdims=True)

    start = amplitude.astype(np.float32) * phasor(rng.uniform(0, 2 * np.pi, amplitude.shape))
    step_rad = (2 * np.pi / AUDIO_RATE_HZ * frequency_hz).astype(np.float32)
    tones = phasor(step_rad[..., None] * np.arange(n_samples, dtype=np.float32))
    return (start[:, None] @ tones)[:, 0]
