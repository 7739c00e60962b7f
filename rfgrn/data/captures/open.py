"""Opening a capture of any known format."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rfgrn.data.captures.arrays import as_segments, samples_in_memory
from rfgrn.data.captures.audio import refuse_audio
from rfgrn.data.captures.folders import capture_files, is_capture, resolve_base_name
from rfgrn.data.captures.kinds import reader_of
from rfgrn.data.captures.levels import levelled
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import parse_format
from rfgrn.data.captures.tuning import check_tuning, with_given_tuning, with_named_tuning
from rfgrn.data.reading.checks import naming
from rfgrn.errors import InputError

__all__ = ["capture_files", "from_array", "is_capture", "open_recordings"]


def open_recordings(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    rate_hz: float | None = None,
    centre_hz: float | None = None,
) -> list[Recording]:
    """The recordings in one file, with their samples left on disk. An archive may hold several.

    Parameters
    ----------
    format : str, optional
        The sample format of raw IQ, such as "cu8". It also corrects a suffix or SigMF metadata, unless the
        bytes side with those. Other files describe themselves, and ignore it.
    rate_hz, centre_hz : float, optional
        They replace what the file or its name says, with a note.

    Raises
    ------
    InputError
        If the file is missing, damaged, past a limit or not IQ, or its sample format is in doubt.
    """
    given = None if format is None else parse_format(format)
    check_tuning(rate_hz, centre_hz)
    with naming(path):
        file = resolve_base_name(Path(path).expanduser())
        recordings = reader_of(file).read(file, given)
        if len(recordings) == 1:
            recordings = [replace(recordings[0], name=os.fspath(path))]
        return [
            with_named_tuning(with_given_tuning(_screened(recording), rate_hz, centre_hz))
            for recording in recordings
        ]


def from_array(
    samples: ArrayLike, *, rate_hz: float | None = None, centre_hz: float | None = None
) -> Recording:
    """A recording of samples in memory, which are neither copied nor changed.

    Parameters
    ----------
    samples : array of shape (n,), complex, or of shape (n, 2) or (2, n), real
        Integers are scaled as in a file of their type. A complex matrix of up to 8 long rows or columns
        is that many channels.
    """
    check_tuning(rate_hz, centre_hz)
    try:
        array = np.asarray(samples)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError("samples: are not an array of numbers; give a complex vector") from error
    with naming("samples"):
        recording = Recording(
            "samples", as_segments(samples_in_memory(array)), None, f"array, {array.dtype.name}"
        )
        return with_given_tuning(_screened(recording), rate_hz, centre_hz)


def _screened(recording: Recording) -> Recording:
    if not any(len(segment.samples) for segment in recording.segments):
        raise InputError("holds no samples; record or copy it again")
    recording = levelled(recording)
    refuse_audio(max((segment.samples for segment in recording.segments), key=len))
    return recording
