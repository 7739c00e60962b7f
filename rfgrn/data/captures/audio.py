"""Telling IQ from audio that was saved in the same kind of file.

The two channels of IQ are nearly uncorrelated and equally strong; those of audio are alike, or one is silent.
A generated BPSK, OOK or AM baseband also lies on one axis, but it has power at and around 0 Hz, where sound
has none.
"""

import numpy as np

from rfgrn.errors import InputError
from rfgrn.radio.pieces import spread
from rfgrn.radio.samples import Samples

REMEDY = "record the receiver's IQ (baseband) output"

_PIECES, _PIECE = 8, 8192
_MIN_SAMPLES = 256
_COPY = 1e-6  # the share of power that rounding may leave between a channel and its copy
_NOISY_COPY = 1e-3  # ... that a sound card leaves there
_ALIKE = 0.15  # ... and that lies between the channels of stereo sound
_CARRIER = 0.1  # the share of power at 0 Hz that makes a carrier


def refuse_audio(samples: Samples, *, sound_file: bool = False) -> None:
    """Raise InputError if the samples are one real signal and not I and Q.

    A `sound_file` is one that could as well be audio, so its channels need only be alike.
    """
    pieces = np.stack([samples[span] for span in spread(len(samples), _PIECES, _PIECE)]).astype(complex)
    varying = pieces - pieces.mean()
    i, q = varying.real, varying.imag
    power = np.mean(i**2 + q**2)
    if pieces.size < _MIN_SAMPLES or not power:
        return
    off_axis = {
        "Q is silent": np.mean(q**2) / power,
        "I is silent": np.mean(i**2) / power,
        "its two channels are alike": min(np.mean((i - q) ** 2), np.mean((i + q) ** 2)) / (2 * power),
    }
    cause = min(off_axis, key=off_axis.__getitem__)
    if off_axis[cause] > (_ALIKE if sound_file else _COPY):
        return
    # A discriminator's audio reaches 0 Hz too, so in a sound file a copy is audio whatever it holds.
    copied = off_axis[cause] < (_COPY if "silent" in cause else _NOISY_COPY)
    if (sound_file and copied) or not _reaches_zero_hz(pieces):
        otherwise = ", or put IQ in its name if it is a generated baseband" * sound_file
        raise InputError(f"is audio or another real signal, not IQ ({cause}); {REMEDY}{otherwise}")


def _reaches_zero_hz(pieces: np.ndarray) -> bool:
    """Whether there is a carrier, or the lowest eighth of the band that holds half the power is not empty."""
    if abs(pieces.mean()) ** 2 > _CARRIER * np.mean(abs(pieces) ** 2):
        return True
    length = pieces.shape[1]
    spectrum = (abs(np.fft.fft((pieces - pieces.mean()) * np.hamming(length))) ** 2).sum(axis=0)
    below = np.cumsum(np.bincount(np.minimum(np.arange(length), length - np.arange(length)), spectrum))
    median = int(np.searchsorted(below, below[-1] / 2))
    return bool(below[median // 8] > 0.1 * below[median] / 8)
