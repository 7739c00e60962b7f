"""IQ in the other lossless sound files, which libsndfile reads: FLAC, Sun .au, AIFF, CAF and Wave64."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rfgrn.data.captures.audio import check_channels, check_name, screened_sound
from rfgrn.data.captures.quantities import stated_hz
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat
from rfgrn.data.captures.stored import StoredSamples
from rfgrn.data.reading.checks import check_expansion, naming
from rfgrn.errors import InputError

SUFFIXES = (".flac", ".au", ".snd", ".aiff", ".aif", ".caf", ".w64")

_MAGIC = re.compile(rb"fLaC|\.snd|dns\.|FORM....AIF[FC]|caff\0\x01|riff\.\x91|RIFX....WAVE", re.DOTALL)
_FORMATS = {"PCM": FORMATS["cs32"], "FLOAT": FORMATS["cf32"], "DOUBLE": FORMATS["cf64"]}  # as they are read
_UNKNOWN_LENGTH = 2**63 - 1


@dataclass(frozen=True)
class _Frames:
    """Each read opens the file anew."""

    path: Path
    length: int
    dtype: np.dtype

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice, /) -> np.ndarray:
        with naming(self.path), _opened(self.path) as sound:
            sound.seek(span.start)
            frames = sound.read(span.stop - span.start, self.dtype.name)
            if len(frames) < span.stop - span.start:
                raise ValueError("it ends before its samples do")
            return frames


def recognises(path: Path, head: bytes) -> bool:
    return bool(_MAGIC.match(head))


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    check_name(path)
    with _opened(path) as sound:
        check_channels(sound.channels)
        length, rate_hz, container, encoding = sound.frames, sound.samplerate, sound.format, sound.subtype
    if not (sample_format := _FORMATS.get(encoding.partition("_")[0])):
        raise InputError(f"is compressed audio ({encoding}), not IQ; save it as PCM or float")
    if length == _UNKNOWN_LENGTH:
        raise InputError("is FLAC that does not state its length; convert it with `sox IN.flac OUT.wav`")
    check_expansion(2 * length, path.stat().st_size)
    frames = _Frames(path.absolute(), length, sample_format.dtype)
    frames[max(length - 1, 0) : length]  # a file that is cut short fails now, and not in mid-search
    segments = (Segment(StoredSamples(frames, sample_format)),) if length else ()
    return [
        screened_sound(Recording(str(path), segments, stated_hz(rate_hz), f"{container}, {encoding}", path))
    ]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Through a file object, since libsndfile cannot take every name."""
    import soundfile

    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(error.error_string) from error
