"""Floats that are damage and not signal. One of them inside a transmission would outweigh all of it.

A sample's amplitude here is the larger of |I| and |Q|. It is wild if it is not finite, if it lies further
above the recording's level than a converter reaches, or if it is a lone spike.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME = 256  # samples that are judged against the same neighbours
_REACH = 16  # frames on each side that are those neighbours
CONTEXT = (_REACH + 1) * FRAME  # samples on each side that the verdict on a frame depends on

RANGE = 2.0**16  # of a 16-bit converter
UNKNOWN_LEVEL = 2.0**24  # 24-bit codes stored as floats reach this

# A spike is 24 dB above all but `_FEW` samples within reach. In Gaussian noise the largest is about 1 dB
# above those. A wider pulse, or a train of pulses, has more samples than that and is kept.
_SPIKE, _FEW = 16, 4
_SMEAR = 16  # samples; damaged bytes come in runs, and not all of them make huge numbers


def wild_samples(samples: np.ndarray, level: float) -> np.ndarray:
    """The indices of the wild ones among complex64 `samples`, whose frames start at the first.

    `level` is the amplitude that the recording's strongest transmission reaches.
    """
    parts, ceiling = samples.view(np.float32), RANGE * max(level, 1.0)
    starts = np.arange(0, len(parts), 2 * FRAME)
    peaks = np.maximum(np.maximum.reduceat(parts, starts), -np.minimum.reduceat(parts, starts))
    beyond = np.zeros(0, int)
    if not (peaks <= ceiling).all():
        amplitudes = _amplitudes(samples)
        is_beyond = ~(amplitudes <= ceiling)
        near = np.convolve(is_beyond, np.ones(2 * _SMEAR + 1, bool))[_SMEAR:-_SMEAR]
        beyond = np.flatnonzero(is_beyond | (near & (amplitudes > _SPIKE * level)))
        amplitudes[beyond] = 0
        samples, peaks = amplitudes.astype(np.complex64), np.maximum.reduceat(amplitudes, starts // 2)
    return np.concatenate([beyond, *(_spikes(samples, frame) for frame in _suspects(peaks))])


def _suspects(peaks: np.ndarray) -> list[int]:
    """The frames whose peak would be a spike if each frame had only its peak. No other can hold one."""
    if not len(peaks) or peaks.max() <= _SPIKE * peaks.min():
        return []
    around = sliding_window_view(np.pad(peaks, _REACH), 2 * _REACH + 1)
    rivals = np.count_nonzero(_SPIKE * around >= peaks[:, None], axis=1)
    return np.flatnonzero(rivals <= _FEW).tolist()


def _spikes(samples: np.ndarray, frame: int) -> np.ndarray:
    """The indices of those in one frame. In exact silence nothing says what is too large."""
    start = frame * FRAME
    around = _amplitudes(samples[max(start - _REACH * FRAME, 0) : start + (_REACH + 1) * FRAME])
    usual = np.partition(around, -_FEW - 1)[-_FEW - 1] if len(around) > _FEW else 0
    return start + np.flatnonzero(
        (_amplitudes(samples[start : start + FRAME]) > _SPIKE * usual) & (usual > 0)
    )


def _amplitudes(samples: np.ndarray) -> np.ndarray:
    return np.maximum(abs(samples.real), abs(samples.imag))
