"""Scoring a recording: open it, detect its signals, classify them."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from rfgrn.data.captures.open import from_array, open_recordings
from rfgrn.data.captures.recording import Recording
from rfgrn.errors import InputError
from rfgrn.radio.detection import Search
from rfgrn.radio.detection.search import BLOCK
from rfgrn.radio.false_alarms import FALSE_ALARMS
from rfgrn.radio.health import check_health
from rfgrn.score.channels import channels
from rfgrn.score.loading import SignalClassifier, load_signal_classifier
from rfgrn.score.results import Result, Signal, described
from rfgrn.score.set_aside import SetAside


def score_capture(
    capture: str | os.PathLike[str] | ArrayLike,
    *,
    model: Any = None,
    format: str | None = None,
    rate_hz: float | None = None,
    centre_hz: float | None = None,
    skip_bytes: int | None = None,
    false_alarms: float = FALSE_ALARMS,
    device: str | None = None,
) -> Result:
    """Detect and classify the signals in a capture.

    Parameters
    ----------
    capture : path, or array of shape (n,), complex, or of shape (n, 2) or (2, n), real
    model : path or GRN, optional
        By default the shipped model, which is loaded once in a process.
    format : str, optional
        The sample format of a raw file whose name does not give it, such as "cu8".
    rate_hz, centre_hz : float, optional
        They replace what the file says. Without a rate, results are in samples and cycles a sample.
    skip_bytes : int, optional
        The length of a header that is unknown or damaged. What follows it is read as raw IQ.
    false_alarms : float
        The rows that noise may give in 100 million samples. More finds weaker signals.
    device : str, optional
        Where a model file computes; by default on a GPU if there is one.

    Returns
    -------
    Result
        Its `signals` are in order of start, each with its time, band, SNR, label and confidence.

    Raises
    ------
    InputError
        If the capture or the model cannot be used, or the file holds several recordings, which may
        differ in rate and so cannot share a result. `score_recordings` takes those.

    Examples
    --------
    A burst of QPSK at 100 kHz, in noise:

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> iq = rng.normal(0, 0.01, 2 * 60_000).view(complex)
    >>> burst = np.convolve(np.repeat(1j ** rng.integers(4, size=2000), 10), np.hanning(15), "same")
    >>> iq[20_000:40_000] += 0.01 * burst * np.exp(0.2j * np.pi * np.arange(20_000))
    >>> (signal,) = score_capture(iq, rate_hz=1e6).signals
    >>> signal.family, round(signal.start_s, 2), round(signal.offset_hz, -4)
    ('psk', 0.02, 100000.0)
    """
    if isinstance(capture, str | os.PathLike):
        recordings = open_recordings(
            capture, format=format, rate_hz=rate_hz, centre_hz=centre_hz, skip_bytes=skip_bytes
        )
    elif format is None and skip_bytes is None:
        recordings = [from_array(capture, rate_hz=rate_hz, centre_hz=centre_hz)]
    else:
        raise InputError("format and skip_bytes are for files, and an array has its own type; leave them out")
    if len(recordings) > 1:
        raise InputError(
            f"{capture!s}: holds {len(recordings)} recordings; rfgrn.score_recordings gives a result for each"
        )
    return score_recording(recordings[0], load_signal_classifier(model, device), false_alarms)


def score_recording(
    recording: Recording,
    classify: SignalClassifier,
    false_alarms: float = FALSE_ALARMS,
    on_signals: Callable[[Result], object] | None = None,
) -> Result:
    """The result for an open recording. `classify` is called late, so its model may still be loading.

    `on_signals` is given the signals of each block as they are found, in a result that lacks the last notes.
    """
    rate_hz, runs = recording.sample_rate_hz, channels(recording)
    health = tuple(map(check_health, runs))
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
    result = Result(
        file=recording.name,
        sample_rate_hz=rate_hz,
        signals=(),
        centre_hz=centres.pop() if len(centres) == 1 else None,
        format=recording.description,
        n_samples=length,
        duration_s=length / rate_hz if rate_hz else None,
        dropped_samples=recording.dropped_samples,
        health=health,
        warnings=tuple(warnings),
        notes=recording.notes,
    )
    signals, set_aside = list[Signal](), SetAside(rate_hz)
    for part in recording.segments:
        for found in Search(false_alarms).scan(part.samples):
            set_aside.add(found)
            named = [
                described(
                    box,
                    prediction,
                    first=part.first_sample,
                    channel=part.channel,
                    rate_hz=rate_hz,
                    centre_hz=part.centre_hz,
                )
                for box, prediction in zip(found.boxes, classify(part.samples, found.boxes), strict=True)
            ]
            signals += named
            if on_signals and length > BLOCK:
                on_signals(replace(result, signals=tuple(named)))
    signals.sort(key=lambda signal: (signal.start_sample, signal.channel, signal.offset))
    return replace(result, signals=tuple(signals), notes=result.notes + tuple(set_aside.notes().values()))
