"""Annotations of ours that the user has made theirs, by editing them or by deleting their generator."""

import re
from bisect import bisect_left

from rfgrn.data.captures.authorship import is_signed
from rfgrn.data.captures.sigmf_meta import Fields, count, field, number

_EDGES = ("freq_lower_edge", "freq_upper_edge")
_SAME = 0.5  # the share of their joint extent, in time and in frequency, that two marks of one signal cover


def without_adopted(ours: list[Fields], theirs: list[Fields]) -> list[Fields]:
    """Our new annotations, less the one that each adopted annotation already stands for."""
    unsigned = {_wording(item) for item in theirs if not is_signed(item) and field(item, "comment")}
    ours = sorted((item for item in ours if _wording(item) not in unsigned), key=_span)
    starts, taken = [_span(item)[0] for item in ours], set()
    for edited in filter(is_signed, theirs):
        start, stop = _span(edited)
        near = range(bisect_left(starts, 2 * start - stop), bisect_left(starts, stop))
        likeness, place = max(((_likeness(ours[at], edited), at) for at in near), default=(0, 0))
        if likeness >= _SAME:
            taken.add(place)
    return [item for place, item in enumerate(ours) if place not in taken]


def retune(theirs: list[Fields], old: tuple[float | None, float], new: tuple[float | None, float]) -> None:
    """Keep edited annotations on their signals when the rate and centre that we placed them by change."""
    (old_rate_hz, old_centre_hz), (rate_hz, centre_hz) = old, new
    if old == new or not old_rate_hz or not rate_hz:
        return
    for item in filter(is_signed, theirs):
        for edge in _EDGES:
            if (hertz := number(item, edge)) is not None:
                item[f"core:{edge}"] = centre_hz + (hertz - old_centre_hz) / old_rate_hz * rate_hz


def _wording(item: Fields) -> tuple[int, int, str]:
    return *_span(item), str(field(item, "comment"))


def _span(item: Fields) -> tuple[int, int]:
    start = count(item, "sample_start")
    return start, start + count(item, "sample_count")


def _likeness(ours: Fields, edited: Fields) -> float:
    channel = re.match(r"channel \d+\b", str(field(edited, "comment")))
    if channel and not re.match(rf"{channel[0]}\b", str(field(ours, "comment"))):
        return 0.0
    bands = [[hz for edge in _EDGES if (hz := number(item, edge)) is not None] for item in (ours, edited)]
    in_time = _shared([*_span(ours)], [*_span(edited)])
    return min(in_time, _shared(*bands)) if all(len(band) == 2 for band in bands) else in_time


def _shared(first: list[float], second: list[float]) -> float:
    """The length that two intervals share, over the length that they cover."""
    lows, highs = zip(first, second, strict=True)
    return (min(highs) - max(lows)) / (max(highs) - min(lows) or 1)
