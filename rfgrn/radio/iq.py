"""Single-precision building blocks for complex baseband frames."""

import numpy as np


def phasor(phase_rad: np.ndarray) -> np.ndarray:
    """exp(j phase) as complex64; NumPy vectorises the float32 sine and cosine, but not the complex exp."""
    phase_rad = phase_rad.astype(np.float32, copy=False)
    result = np.empty(phase_rad.shape, np.complex64)
    result.real = np.cos(phase_rad)
    result.imag = np.sin(phase_rad)
    return result


def complex_normal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Circular Gaussian draws of unit power, as complex64.

    Box and Muller's method vectorises, which makes it faster than `Generator.standard_normal`.
    """
    level, turn = rng.random((2, *shape), dtype=np.float32)
    return np.sqrt(-np.log(1 - level)) * phasor(2 * np.pi * turn)


def to_unit_power(frames: np.ndarray) -> np.ndarray:
    """Each row of `frames`, (n_frames, length), scaled to a mean |x|² of 1. Silent rows stay silent."""
    power = np.vecdot(frames, frames).real / frames.shape[1]
    return frames * np.where(power > 0, power, 1)[:, None] ** -0.5
