"""Writing a result into its recording's SigMF metadata."""

from dataclasses import replace
from pathlib import Path

from rfgrn import __version__
from rfgrn.data.captures.annotate import Found, write_annotations
from rfgrn.data.captures.recording import Recording
from rfgrn.score.channels import channels
from rfgrn.score.results import Result


def annotate(recording: Recording, result: Result) -> Path:
    """Add an annotation for each signal, in place of any from an earlier run, and return the file's path."""
    runs, found = channels(recording), []
    for signal in result.signals:
        segment = runs[signal.channel].segment_at(signal.start_sample)
        start = signal.start_sample - segment.first_sample
        box = replace(signal.box, start=start, stop=start + signal.n_samples)
        comment = f"family {signal.family}, confidence {signal.confidence:.2f}"
        if signal.snr_db is not None:
            comment += f", SNR {signal.snr_db:.1f} dB"
        found.append(Found(segment, box, signal.label, comment))
    return write_annotations(recording, found, generator=f"rfgrn {__version__}")
