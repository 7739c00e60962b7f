"""Scoring a recording: open it, find its transmissions, name them."""

import os
from typing import Any

from numpy.typing import ArrayLike

from rfgrn.data.captures.open import from_array, open_recordings
from rfgrn.data.captures.recording import Recording
from rfgrn.data.transmissions import signals_in
from rfgrn.errors import InputError
from rfgrn.radio.health import check_health
from rfgrn.score.channels import channels
from rfgrn.score.namer import Namer, load_namer
from rfgrn.score.results import Result, described


def score_capture(
    capture: str | os.PathLike[str] | ArrayLike,
    *,
    model: Any = None,
    format: str | None = None,
    rate_hz: float | None = None,
    centre_hz: float | None = None,
    device: str | None = None,
) -> Result:
    """Find and name the signals in a capture.

    Parameters
    ----------
    capture : path, or array of shape (n,), complex, or of shape (n, 2) or (2, n), real
    model : path or GRN, optional
        By default the shipped model, which is loaded once in a process.
    format : str, optional
        The sample format of a raw file whose name does not give it, such as "cu8".
    rate_hz, centre_hz : float, optional
        They replace what the file says. Without a rate, results are in samples and cycles a sample.
    device : str, optional
        Where a model file computes; by default on a GPU if there is one.

    Raises
    ------
    InputError
        If the capture or the model cannot be used, or the file holds several recordings, which may
        differ in rate and so cannot share a result. `score_recordings` takes those.
    """
    if isinstance(capture, str | os.PathLike):
        recordings = open_recordings(capture, format=format, rate_hz=rate_hz, centre_hz=centre_hz)
    elif format is None:
        recordings = [from_array(capture, rate_hz=rate_hz, centre_hz=centre_hz)]
    else:
        raise InputError("format is for files, and an array has its own type; leave it out")
    if len(recordings) > 1:
        raise InputError(
            f"{capture!s}: holds {len(recordings)} recordings; rfgrn.score_recordings gives a result for each"
        )
    return score_recording(recordings[0], load_namer(model, device))


def score_recording(recording: Recording, namer: Namer) -> Result:
    """The result for an open recording. `namer` is called last, so its model may still be loading."""
    rate_hz, runs = recording.sample_rate_hz, channels(recording)
    found = signals_in(recording)
    health = tuple(map(check_health, runs))
    signals = [
        described(
            box,
            naming,
            first=part.first_sample,
            channel=part.channel,
            rate_hz=rate_hz,
            centre_hz=part.centre_hz,
        )
        for part, (boxes, _) in found
        for box, naming in zip(boxes, namer(part.samples, boxes), strict=True)
    ]
    warnings = [
        f"channel {channel}: {warning}" if len(health) > 1 else warning
        for channel, figures in enumerate(health)
        for warning in figures.warnings()
    ]
    if recording.dropped_samples:
        warnings.append(
            f"the file says that {recording.dropped_samples:,} samples were lost; times leave them out"
        )
    centres, length = {segment.centre_hz for segment in recording.segments}, max(map(len, runs))
    return Result(
        file=recording.name,
        sample_rate_hz=rate_hz,
        signals=tuple(
            sorted(signals, key=lambda signal: (signal.start_sample, signal.channel, signal.offset))
        ),
        centre_hz=centres.pop() if len(centres) == 1 else None,
        format=recording.description,
        n_samples=length,
        duration_s=length / rate_hz if rate_hz else None,
        dropped_samples=recording.dropped_samples,
        health=health,
        warnings=tuple(warnings),
        notes=recording.notes + _on_spurs(max((findings.spurs for _, findings in found), key=len), rate_hz),
    )


def _on_spurs(offsets: list[float], rate_hz: float | None) -> tuple[str, ...]:
    """A weak carrier looks just like a spur, so the user should know where to look."""
    if not offsets:
        return ()
    place = f"{offsets[0] * rate_hz / 1e3:+,.1f} kHz" if rate_hz else f"{offsets[0]:+.3f} cycles a sample"
    if len(offsets) == 1:
        return (f"a weak steady line near {place} is set aside as a spur of the receiver",)
    return (f"{len(offsets)} weak steady lines are set aside as spurs, the strongest near {place}",)
