"""What ``rfgrn info`` says about a capture."""

import math
from collections import Counter

from rfgrn.data.captures.quantities import format_hz
from rfgrn.data.captures.recording import Recording
from rfgrn.radio.health import Health, check_health
from rfgrn.report.text import counted, seconds

_MAX_LISTED = 8


def capture_facts(recording: Recording) -> list[tuple[str, object]]:
    """Names and values. Health is that of the longest segment."""
    segments, rate_hz = recording.segments, recording.sample_rate_hz
    channels = len({segment.channel for segment in segments})
    length = sum(len(segment.samples) for segment in segments) // channels
    extent = f"{length:,}" + (f" ({seconds(length / rate_hz)})" if rate_hz else "")
    if len(segments) > channels:
        extent += f", in {len(segments) // channels:,} segments"
    if channels > 1:
        extent += f", in each of {channels:,} channels"
    centres = sorted({segment.centre_hz for segment in segments if segment.centre_hz is not None})
    labels = Counter(
        note.label for segment in segments if segment.channel == 0 for note in segment.annotations
    )
    health = check_health(max((segment.samples for segment in segments), key=len))
    facts = [
        ("Capture", recording.name),
        ("Format", recording.description),
        ("Samples", extent),
        ("Rate", format_hz(rate_hz, "S/s") if rate_hz else "unknown; give it with --rate"),
        ("Centre", _listed([format_hz(centre) for centre in centres]) or "unknown"),
        ("Labels", _listed([f"{label} ({count:,})" for label, count in labels.most_common()])),
        ("Lost", _losses(recording, health)),
        ("Health", _figures(health)),
        *(("Warning", warning) for warning in health.warnings()),
        *(("Note", note) for note in recording.notes),
    ]
    return [(name, value) for name, value in facts if value]


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _MAX_LISTED:,} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(items[:_MAX_LISTED]) + more


def _losses(recording: Recording, health: Health) -> str:
    declared = counted(recording.dropped_samples, "sample") if recording.dropped_samples else "none"
    return (
        f"{declared} by its headers, {health.dropped or 'none'} seen as runs of equal samples; "
        "other gaps leave no trace"
    )


def _figures(health: Health) -> str:
    dc = f"DC {health.dc_db:.0f} dB" if math.isfinite(health.dc_db) else "no DC"
    imbalance = (
        f"IQ imbalance {health.gain_imbalance_db:z.2f} dB and {health.phase_imbalance_deg:z.1f} degrees"
    )
    if math.isnan(health.gain_imbalance_db):
        imbalance = "IQ imbalance not measurable"
    part = "" if health.examined == health.total else f" (in {health.examined:,} evenly spread samples)"
    return f"{health.clipped:.2%} clipped, {dc}, {imbalance}{part}"
