"""SigMF annotations as the labels of segments."""

from bisect import bisect_right
from collections import Counter
from dataclasses import replace

from rfgrn.data.captures.authorship import is_model_labelled
from rfgrn.data.captures.recording import Annotation, Recording, Segment
from rfgrn.data.captures.sigmf_meta import (
    MAX_ANNOTATIONS,
    Fields,
    Metadata,
    count,
    field,
    number,
)
from rfgrn.errors import InputError
from rfgrn.radio.names import UNKNOWN, canonical_name, family

_LONGEST_NAME = 20  # characters, which the specification advises for a label


def with_labels(recording: Recording, metadata: Metadata) -> Recording:
    """Give each segment the labelled annotations that overlap it, cut to its ends, in every channel."""
    theirs = [item for item in metadata.annotations if not is_model_labelled(item)]
    origin = metadata.index_origin(theirs)
    runs = [segment for segment in recording.segments if segment.channel == 0]
    ends = [run.first_sample + len(run.samples) for run in runs]
    labels: dict[int, list[Annotation]] = {run.first_sample: [] for run in runs}
    total = 0
    for item, label in zip(theirs, _labels(theirs), strict=True):
        if not runs or not label:
            continue
        start = count(item, "sample_start") - origin
        capture_end = metadata.capture_at(start)[1] or ends[-1]
        stop = start + count(item, "sample_count", default=capture_end - start)
        index = bisect_right(ends, start)
        while index < len(runs) and max(runs[index].first_sample, start) < stop:
            run = runs[index]
            span = max(start - run.first_sample, 0), min(stop, ends[index]) - run.first_sample
            rate_hz = recording.sample_rate_hz or metadata.rate_hz(metadata.capture_at(run.first_sample)[0])
            labels[run.first_sample].append(Annotation(*span, label, _band(item, run, rate_hz)))
            index, total = index + 1, total + 1
        if total > 2 * MAX_ANNOTATIONS:
            raise InputError(
                f"has over {2 * MAX_ANNOTATIONS:,} annotated spans, which is the limit; split it"
            )
    kept = {first: tuple(sorted(found, key=lambda label: label.start)) for first, found in labels.items()}
    segments = tuple(
        replace(segment, annotations=kept[segment.first_sample]) for segment in recording.segments
    )
    return replace(recording, segments=segments)


def _labels(annotations: list[Fields]) -> list[str]:
    """Each annotation's label, or an empty one.

    Some writers have only core:comment, which others use for remarks. Its first line is a label if it is the
    name of a modulation or, in a file without other labels, is as short as a name and recurs as a class does.
    """
    labels = list(map(_label, annotations))
    lines = [_text(item, "comment").partition("\n")[0].strip() for item in annotations]
    uses = Counter(() if any(labels) else lines)
    names = {
        line for line in set(lines) if len(line) <= _LONGEST_NAME and (uses[line] > 1 or _is_modulation(line))
    }
    return [label or (line if line in names else "") for label, line in zip(labels, lines, strict=True)]


def _is_modulation(text: str) -> bool:
    return " " not in canonical_name(text) and family(text) != UNKNOWN


def _text(annotation: Fields, name: str) -> str:
    value = field(annotation, name)
    return str(value).strip() if isinstance(value, str | int) else ""


def _label(annotation: Fields) -> str:
    """core:label, the `signal` extension's name, or core:description, which viewers show in their place."""
    return _text(annotation, "label") or _modulation(annotation) or _text(annotation, "description")


def _modulation(annotation: Fields) -> str:
    """A name such as 16QAM or AM-SSB."""
    detail = annotation.get("signal:detail")
    if not isinstance(detail, dict) or not isinstance(detail.get("mod_class"), str):
        return ""
    kind, order = detail["mod_class"].upper(), detail.get("order")
    name = f"{order}{kind}" if isinstance(order, int) and kind in ("ASK", "FSK", "PSK", "QAM") else kind
    if name == "4PSK" and detail.get("symbol_variant") == "offset":
        return "OQPSK"
    return {"2PSK": "BPSK", "4PSK": "QPSK", "SSB": "AM-SSB", "DSB": "AM-DSB"}.get(name, name)


def _band(annotation: Fields, segment: Segment, rate_hz: float | None) -> tuple[float, float] | None:
    """Edges are radio frequencies if the centre is known, yet many writers give them from the centre."""
    low, high = number(annotation, "freq_lower_edge"), number(annotation, "freq_upper_edge")
    if low is None or high is None or not rate_hz:
        return None
    for centre_hz in (segment.centre_hz or 0.0, 0.0):
        lower, upper = sorted(((low - centre_hz) / rate_hz, (high - centre_hz) / rate_hz))
        if lower < 0.5 and upper > -0.5 and lower < upper:
            return max(lower, -0.5), min(upper, 0.5)
    return None
