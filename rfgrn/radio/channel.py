"""What happens to frames between the transmitter and the receiver's samples."""

import numpy as np
from scipy import fft
from scipy.special import i0

from rfgrn.radio.dsp import complex_normal, phasor, to_unit_power

_SINC_HALF_WIDTH = 4  # samples on each side of a path's delay
_KAISER_BETA = 5.0


def rician_gains(rng: np.random.Generator, shape: tuple[int, int], *, k_factor: float) -> np.ndarray:
    """Independent complex gains of unit mean power and uniform phase.

    `k_factor` is the power of the steady ray over that of the scattered ones; 0 is Rayleigh fading.
    """
    steady = phasor(rng.uniform(0, 2 * np.pi, shape))
    return (k_factor**0.5 * steady + complex_normal(rng, shape)) / (k_factor + 1) ** 0.5


def delay_filters(delays: tuple[float, ...]) -> np.ndarray:
    """Windowed-sinc filters, (n_paths, n_taps), for `delays` in samples plus one common latency."""
    taps = np.arange(1 - _SINC_HALF_WIDTH, np.ceil(max(delays)) + _SINC_HALF_WIDTH)
    lag = taps - np.array(delays)[:, None]
    inside = np.maximum(1 - (lag / _SINC_HALF_WIDTH) ** 2, 0)
    filters = np.sinc(lag) * i0(_KAISER_BETA * np.sqrt(inside)) * (inside > 0)
    return (filters / filters.sum(axis=1, keepdims=True)).astype(np.float32)


def multipath(frames: np.ndarray, gains: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """The sum of delayed and scaled copies of each frame.

    Parameters
    ----------
    frames : ndarray of shape (n_frames, length + n_taps - 1)
    gains : ndarray of shape (n_frames, n_paths)
    filters : ndarray of shape (n_paths, n_taps)
        From `delay_filters`.

    Returns
    -------
    ndarray of shape (n_frames, length)
        The samples that are free of the filters' start-up.
    """
    size = fft.next_fast_len(frames.shape[1])
    spectra = fft.fft(frames, size)
    spectra *= gains @ fft.fft(filters, size)
    return fft.ifft(spectra, overwrite_x=True)[:, filters.shape[1] - 1 : frames.shape[1]]


def shift_carrier(frames: np.ndarray, cycles_per_sample: np.ndarray) -> np.ndarray:
    """`frames`, (n_frames, length), each moved up in frequency by its own offset, (n_frames,)."""
    step_rad = (2 * np.pi * cycles_per_sample).astype(np.float32)
    return frames * phasor(step_rad[:, None] * np.arange(frames.shape[1], dtype=np.float32))


def add_noise(rng: np.random.Generator, frames: np.ndarray, snr_db: np.ndarray) -> np.ndarray:
    """`frames`, (n_frames, length), each scaled to unit power, plus white Gaussian noise.

    `snr_db`, (n_frames,), is that frame's signal power over the noise power in the whole sample rate.
    """
    amplitude = (10 ** (-snr_db / 20)).astype(np.float32)
    return to_unit_power(frames) + amplitude[:, None] * complex_normal(rng, (len(frames), frames.shape[1]))
