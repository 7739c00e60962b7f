"""Tuned excerpts of a transmission, and their spectra."""

import numpy as np
from scipy import fft

from rfgrn.radio.box import Box
from rfgrn.radio.detection.spectra import power_of
from rfgrn.radio.dsp import Samples
from rfgrn.radio.tuning import cut_frames

_MOST_READ = 2**23  # samples of the capture, for one excerpt


def excerpts(samples: Samples, box: Box, oversampling: float, length: int, most: int) -> np.ndarray:
    """Up to `most` evenly spread excerpts of up to `length` samples, (n, length), with a peak of 1.

    They have `oversampling` samples a second for each hertz of the box. Samples that are not finite make
    all of them zero.
    """
    step = 1 / (oversampling * box.bandwidth)
    frames = np.stack(
        cut_frames(samples, box, length=min(length, int(_MOST_READ / step) + 1), most=most, step=step)
    )
    peak = np.abs(frames).max(initial=0)
    return frames / peak if 0 < peak < np.inf else np.zeros_like(frames)


def excerpt(samples: Samples, box: Box, oversampling: float, length: int) -> np.ndarray:
    """One of `excerpts`, from the middle."""
    return excerpts(samples, box, oversampling, length, 1)[0]


def frame_spectra(values: np.ndarray, size: int, padding: int = 1) -> np.ndarray:
    """The power spectra of Hann frames of `size` along the last axis: (..., n_frames, padding * size)."""
    count = values.shape[-1] // size
    frames = values[..., : count * size].reshape(*values.shape[:-1], count, size)
    window = np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size) ** 2
    return power_of(fft.fft(frames * window, padding * size))


def peak_place(heights: np.ndarray, at: int | None = None) -> float:
    """Where a parabola through one value and its neighbours peaks; by default the highest inner one."""
    at = int(heights[1:-1].argmax()) + 1 if at is None else at
    before, top, after = heights.take([at - 1, at, at + 1], mode="wrap").tolist()
    bend = 2 * top - before - after
    return at + (min(max((after - before) / (2 * bend), -1), 1) if bend > 0 else 0)
