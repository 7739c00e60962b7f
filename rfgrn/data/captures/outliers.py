"""Wild floats: outliers that are damage and not signal. One in a transmission would outweigh all of it.

A sample's amplitude here is the larger of |I| and |Q|. It is wild if it is not finite, if it lies further
above the recording's level than a converter reaches, or if it is a spike. A spike stands far above its
neighbours, and is neither within full scale nor as weak as a pulse that recurs.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME = 256  # samples that are judged against the same neighbours
_REACH = 16  # frames on each side that are those neighbours
CONTEXT = (_REACH + 1) * FRAME  # samples on each side that the verdict on a frame depends on

RANGE = 2.0**16  # of a 16-bit converter
UNKNOWN_LEVEL = 2.0**24  # 24-bit codes stored as floats reach this

# A spike is 24 dB above all but `_FEW` samples within reach. In Gaussian noise the largest is about 1 dB
# above those. A longer run could be a short burst, so it must stand out by all that 8 bits can span, 48 dB.
_SPIKE, _FEW = 16, 4
_RUN_SPIKE, _LONGEST_RUN = 256, 64
_SMEAR = 16  # samples; damaged bytes come in runs, and not all of them make huge numbers
_RECURRENCES = 4  # random bytes spread over 128 octaves above full scale, so seldom put this many in one


def wild_samples(samples: np.ndarray, level: float, pulse_level: float = 0.0) -> np.ndarray:
    """The indices of the wild ones among complex64 `samples`, whose frames start at the first.

    Parameters
    ----------
    level : float
        The amplitude that the recording's strongest transmission reaches.
    pulse_level : float
        No amplitude up to this is a spike.
    """
    parts, ceiling = samples.view(np.float32), RANGE * max(level, 1.0)
    starts = np.arange(0, len(parts), 2 * FRAME)
    peaks = np.maximum(np.maximum.reduceat(parts, starts), -np.minimum.reduceat(parts, starts))
    beyond = np.zeros(0, int)
    if not (peaks <= ceiling).all():
        sizes = amplitudes(samples)
        is_beyond = ~(sizes <= ceiling)
        beyond = np.flatnonzero(is_beyond | (_smeared(is_beyond) & (sizes > _SPIKE * level)))
        sizes[beyond] = 0
        samples, peaks = sizes.astype(np.complex64), np.maximum.reduceat(sizes, starts // 2)
    kept = max(pulse_level, 1.0)
    spikes = (_spikes(samples, frame, kept) for frame in _suspects(peaks) if peaks[frame] > kept)
    return np.concatenate([beyond, *spikes])


def recurring_level(peaks: np.ndarray, level: float) -> float:
    """The `pulse_level` that keeps the strongest train of pulses among spikes with these `peaks`, or 0.

    A train is several peaks within one octave, which a converter could hold together with `level`.
    """
    peaks = np.sort(peaks[peaks <= RANGE * level])
    tops = peaks[_RECURRENCES - 1 :]
    return 2 * float(tops[tops <= 2 * peaks[: len(tops)]].max(initial=0))


def clean_level(samples: np.ndarray, wild: np.ndarray) -> float:
    """The largest amplitude away from the indices `wild`, whose neighbours may be damaged too."""
    if len(wild):
        samples = samples[~_smeared(np.bincount(wild, minlength=len(samples)) > 0)]
    parts = samples.view(np.float32)
    return max(float(parts.max(initial=0)), -float(parts.min(initial=0)))


def amplitudes(samples: np.ndarray) -> np.ndarray:
    """The larger of |I| and |Q| of each sample."""
    return np.maximum(abs(samples.real), abs(samples.imag))


def _smeared(mask: np.ndarray) -> np.ndarray:
    return np.convolve(mask, np.ones(2 * _SMEAR + 1, bool))[_SMEAR:-_SMEAR]


def _suspects(peaks: np.ndarray) -> list[int]:
    """The frames whose peak would be a spike if each frame had only its peak. No other can hold one."""
    if not len(peaks) or peaks.max() <= _SPIKE * peaks.min():
        return []
    around = sliding_window_view(np.pad(peaks, _REACH), 2 * _REACH + 1)
    as_high = np.count_nonzero(_SPIKE * around >= peaks[:, None], axis=1)
    return np.flatnonzero(as_high <= _FEW).tolist()


def _spikes(samples: np.ndarray, frame: int, kept: float) -> np.ndarray:
    """The indices of those above `kept` in one frame. In exact silence nothing says what is too large."""
    start = frame * FRAME
    around = np.sort(amplitudes(samples[max(start - _REACH * FRAME, 0) : start + (_REACH + 1) * FRAME]))
    bounds = [
        ratio * usual
        for ratio, count in ((_SPIKE, _FEW), (_RUN_SPIKE, _LONGEST_RUN))
        if len(around) > count and (usual := float(around[-count - 1]))
    ]
    if not (around % 1).any():  # whole numbers are a converter's codes, whose full scale is not 1
        kept = max(kept, RANGE / 2)
    bound = max(min(bounds, default=np.inf), kept)
    return start + np.flatnonzero(amplitudes(samples[start : start + FRAME]) > bound)
