"""Telling IQ from audio that was saved in the same kind of file.

The two channels of IQ are nearly uncorrelated and equally strong, so their covariance has two like
eigenvalues. Audio lies near one axis, wherever it is panned, and leaves the smaller eigenvalue near 0.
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
_ONE_SIDED = 0.1  # twice the amplitude of the weaker channel over the stronger
_LAGS = 16
_IN_TURN = 0.02  # the misfit of one signal taken in turns, over that of IQ
_BALANCED = 0.02  # the difference of its turns' powers, over their sum
_CORRELATED = 0.1  # of the power; chance gives less
_CARRIER = 0.1  # the share of power at 0 Hz that makes a carrier


def refuse_audio(samples: Samples, *, sound_file: bool = False) -> None:
    """Raise InputError if the samples are one real signal and not I and Q.

    A `sound_file` is one that could as well be audio, so its channels need only be alike.
    """
    pieces = np.stack([samples[span] for span in spread(len(samples), _PIECES, _PIECE)]).astype(complex)
    varying = (pieces - pieces.mean()).reshape(-1)
    power = np.vdot(varying, varying).real / varying.size
    if pieces.size < _MIN_SAMPLES or not power:
        return
    refuse_mono(pieces)
    # The covariance's eigenvalues are (E|x|² ± |E x²|) / 2, and its main axis has half the angle of E x².
    square = varying @ varying / varying.size
    off_axis = (1 - abs(square) / power) / 2
    if off_axis > (_ALIKE if sound_file else _COPY):
        return
    is_one_sided = abs(square.imag) < _ONE_SIDED * abs(square.real)
    cause = f"{'Q' if square.real > 0 else 'I'} is silent" if is_one_sided else "its two channels are alike"
    # A discriminator's audio reaches 0 Hz too, so in a sound file a copy is audio whatever it holds.
    copied = off_axis < (_COPY if is_one_sided else _NOISY_COPY)
    if (sound_file and copied) or not _reaches_zero_hz(pieces):
        otherwise = ", or put IQ in its name if it is a generated baseband" * sound_file
        raise InputError(f"is audio or another real signal, not IQ ({cause}); {REMEDY}{otherwise}")


def refuse_mono(pieces: np.ndarray) -> None:
    """Raise InputError if I and Q, in `pieces` of shape (n_pieces, n), are the turns of one real signal.

    Q is then I half a sample later. So the two are equally strong, and c(k) = E I(n) Q(n + k) is even about
    k = -1/2. In IQ it is odd about 0, or even about 0 if the signal lies on one axis.
    """
    length = pieces.shape[1]
    if pieces.size < _MIN_SAMPLES or length < 2 * _LAGS:
        return
    real = (pieces - pieces.mean()).view(float) * np.hanning(2 * length)
    i, q = real[:, 0::2], real[:, 1::2]
    i_power, q_power = np.vecdot(i, i).sum(), np.vecdot(q, q).sum()
    power = i_power + q_power
    correlation = np.fft.irfft((np.fft.rfft(i).conj() * np.fft.rfft(q)).sum(axis=0), length)
    lags = np.arange(_LAGS)
    ahead, behind, further = correlation[lags], correlation[-lags], correlation[-lags - 1]
    as_mono = np.sum((ahead - further) ** 2)
    as_iq = min(np.sum((ahead + behind) ** 2), np.sum((ahead - behind) ** 2))
    balanced = abs(i_power - q_power) < _BALANCED * power
    if balanced and abs(ahead).max() > _CORRELATED * power and as_mono < _IN_TURN * as_iq:
        raise InputError(f"is mono audio or another real signal, as rtl_fm writes, not IQ; {REMEDY}")


def _reaches_zero_hz(pieces: np.ndarray) -> bool:
    """Whether there is a carrier, or the lowest eighth of the band that holds half the power is not empty."""
    if abs(pieces.mean()) ** 2 > _CARRIER * np.mean(abs(pieces) ** 2):
        return True
    length = pieces.shape[1]
    spectrum = (abs(np.fft.fft((pieces - pieces.mean()) * np.hamming(length))) ** 2).sum(axis=0)
    below = np.cumsum(np.bincount(np.minimum(np.arange(length), length - np.arange(length)), spectrum))
    median = int(np.searchsorted(below, below[-1] / 2))
    return bool(below[median // 8] > 0.1 * below[median] / 8)
