"""Telling IQ from audio that was saved in the same kind of file.

The two channels of IQ are nearly uncorrelated and equally strong, so their covariance has two like
eigenvalues. Audio lies near one axis, wherever it is panned, and leaves the smaller eigenvalue near 0.
A generated BPSK, OOK or AM baseband also lies on one axis, but it has power at and around 0 Hz, where sound
has none.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from rfgrn.data.captures.recording import Recording
from rfgrn.errors import InputError
from rfgrn.radio.pieces import spread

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

_MAX_SOUND_RATE_HZ = 192_000
_AUDIO_NAME = re.compile(r"[_ ]af$|^audio_\d+hz_|^gqrx_\d{8}_\d{6}_\d+$")
_IQ_NAME = re.compile(r"(?<![a-z])(iq|rf|baseband)(?![a-z])")
_MONO = "mono audio or another real signal (as rtl_fm writes)"
_OR_NAME_IT = "or put IQ in its name if it is a generated baseband"


def check_name(path: Path) -> None:
    """Refuse a sound file that its recorder named as audio."""
    if _AUDIO_NAME.search(path.stem.lower()):
        raise InputError(
            f"is named as a receiver names its audio, not IQ; {REMEDY}, or rename it if it is IQ"
        )


def check_channels(channels: int) -> None:
    """Refuse a sound file that is not stereo."""
    if channels == 1:
        raise InputError(f"is mono audio, not IQ, which has two channels; {REMEDY}")
    if channels != 2:
        raise InputError(
            f"has {channels} channels, so it is not IQ, which has two; save I and Q as a stereo file"
        )


def screened_sound(recording: Recording) -> Recording:
    """The recording of a stereo sound file. Only a centre in its header, or its name, declares that IQ."""
    if not recording.segments or recording.segments[0].centre_hz or _is_named_iq(recording):
        return recording
    sound_file = (recording.sample_rate_hz or 0) <= _MAX_SOUND_RATE_HZ
    if likeness := _likeness(_pieces(recording), sound_file=sound_file):
        raise InputError(f"is {likeness}, not IQ; {REMEDY}, {_OR_NAME_IT}")
    return recording


def screened(recording: Recording) -> Recording:
    """Refuse what looks like audio. That is a guess, so what declares itself complex only gets a note.

    It is no guess that a file is real if it states a sound card's rate and its Q is exactly 0.
    """
    if not (likeness := _likeness(pieces := _pieces(recording))):
        return recording
    if not recording.declares_iq:
        raise InputError(f"is {likeness}, not IQ; {REMEDY}, or if it is IQ save it as complex64 or .cs16")
    is_real = not pieces.imag.any() and 0 < (recording.sample_rate_hz or 0) <= _MAX_SOUND_RATE_HZ
    if is_real and not _is_named_iq(recording):
        raise InputError(f"is {likeness}, not IQ; {REMEDY}, {_OR_NAME_IT}")
    return replace(
        recording, notes=(*recording.notes, f"is read as IQ, as it says, but resembles {likeness}")
    )


def _is_named_iq(recording: Recording) -> bool:
    return bool(recording.path and _IQ_NAME.search(recording.path.name.lower()))


def _pieces(recording: Recording) -> np.ndarray:
    samples = max((segment.samples for segment in recording.segments), key=len)
    return np.stack([samples[span] for span in spread(len(samples), _PIECES, _PIECE)]).astype(complex)


def _likeness(pieces: np.ndarray, *, sound_file: bool = False) -> str:
    """What the samples are if they are one real signal and not I and Q, or else nothing.

    A `sound_file` is one that could as well be audio, so its channels need only be alike.
    """
    varying = (pieces - pieces.mean()).reshape(-1)
    power = np.vdot(varying, varying).real / varying.size
    if pieces.size < _MIN_SAMPLES or not power:
        return ""
    if _is_mono(pieces):
        return _MONO
    # The covariance's eigenvalues are (E|x|² ± |E x²|) / 2, and its main axis has half the angle of E x².
    square = varying @ varying / varying.size
    off_axis = (1 - abs(square) / power) / 2
    if off_axis > (_ALIKE if sound_file else _COPY):
        return ""
    is_one_sided = abs(square.imag) < _ONE_SIDED * abs(square.real)
    cause = f"{'Q' if square.real > 0 else 'I'} is silent" if is_one_sided else "its two channels are alike"
    # A discriminator's audio reaches 0 Hz too, so in a sound file a copy is audio whatever it holds.
    copied = off_axis < (_COPY if is_one_sided else _NOISY_COPY)
    if (sound_file and copied) or not _reaches_zero_hz(pieces):
        return f"audio or another real signal ({cause})"
    return ""


def refuse_mono(pieces: np.ndarray) -> None:
    """Raise InputError if bytes that declare no format, read as `pieces`, are one real signal."""
    if _is_mono(pieces):
        raise InputError(f"is {_MONO}, not IQ; {REMEDY}, or if it is IQ save it with a suffix like .cs16")


def _is_mono(pieces: np.ndarray) -> bool:
    """Whether I and Q, in `pieces` of shape (n_pieces, n), are the turns of one real signal.

    Q is then I half a sample later. So the two are equally strong, and c(k) = E I(n) Q(n + k) is even about
    k = -1/2. In IQ it is odd about 0, or even about 0 if the signal lies on one axis.
    """
    length = pieces.shape[1]
    if pieces.size < _MIN_SAMPLES or length < 2 * _LAGS:
        return False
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
    return bool(balanced and abs(ahead).max() > _CORRELATED * power and as_mono < _IN_TURN * as_iq)


def _reaches_zero_hz(pieces: np.ndarray) -> bool:
    """Whether there is a carrier, or the lowest eighth of the band that holds half the power is not empty."""
    if abs(pieces.mean()) ** 2 > _CARRIER * np.mean(abs(pieces) ** 2):
        return True
    length = pieces.shape[1]
    spectrum = (abs(np.fft.fft((pieces - pieces.mean()) * np.hamming(length))) ** 2).sum(axis=0)
    below = np.cumsum(np.bincount(np.minimum(np.arange(length), length - np.arange(length)), spectrum))
    median = int(np.searchsorted(below, below[-1] / 2))
    return bool(below[median // 8] > 0.1 * below[median] / 8)
