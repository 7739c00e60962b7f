"""Bringing samples of any gain into float32's safe range, and counting those that are not numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import WILD
from rfgrn.data.captures.stored import StoredSamples
from rfgrn.errors import InputError
from rfgrn.radio.pieces import spread

_SAFE = 2.0**20  # within this factor of 1, fourth powers fit float32
_BLOCK = 2**16
_WHOLE_BLOCKS = 256  # a longer recording is looked at in pieces
_PIECES = 16
_GLITCHES = 8  # this many of the largest values do not set the level


def levelled(recording: Recording) -> Recording:
    """The recording, scaled by a power of two if its level is extreme, with notes on what was changed.

    A power of two changes no digit of a sample, so results are those of the same signal at a usual gain.
    """
    parts = [cast(StoredSamples, segment.samples) for segment in recording.segments]
    if parts[0].sample_format.dtype.kind != "f" and parts[0].sample_format.width <= 2:
        return recording
    total = sum(map(len, parts))
    level, invalid, seen = _survey(parts, whole=total <= _WHOLE_BLOCKS * _BLOCK)
    if not 1 / _SAFE < level < _SAFE and seen < total:  # the pieces may have missed every burst
        level, invalid, seen = _survey(parts, whole=True)
    if invalid == total:
        raise InputError("holds only NaN or infinity; check the program that wrote it")
    notes = recording.notes
    if invalid:
        among = f"{seen:,} samples" if seen == total else f"the {seen:,} samples looked at"
        notes += (f"{invalid:,} of {among} are NaN, infinite or wild; all such are read as 0",)
    if not level or 1 / _SAFE < level < _SAFE:
        return replace(recording, notes=notes)
    doublings = -int(np.frexp(level)[1])
    segments = tuple(
        replace(segment, samples=replace(part, doublings=doublings))
        for segment, part in zip(recording.segments, parts, strict=True)
    )
    notes += (f"its values reach about {level:.0e}, so they are scaled by 2^{doublings}",)
    return replace(recording, segments=segments, notes=notes)


def _survey(parts: Sequence[StoredSamples], *, whole: bool) -> tuple[float, int, int]:
    """The level of the peaks, the number of samples that will be read as 0, and the number looked at."""
    peaks, invalid, seen = np.zeros(0), 0, 0
    for values in _magnitudes(parts, whole):
        seen += len(values)
        if not np.isfinite(values.max()):
            finite = np.isfinite(values).all(axis=1)
            invalid += len(values) - int(finite.sum())
            values = values[finite]
        peaks = np.concatenate([peaks, values[values > (peaks[0] if len(peaks) > _GLITCHES else 0)]])
        peaks = np.sort(peaks[peaks > 0])[-_GLITCHES - 1 :]
    level = float(peaks[0]) if len(peaks) else 0.0
    return level, invalid + int((peaks / WILD >= level).sum()), seen


def _magnitudes(parts: Sequence[StoredSamples], whole: bool) -> Iterator[np.ndarray]:
    """|I| and |Q| in blocks of shape (n, 2)."""
    chosen = parts if whole else parts[:: -(-len(parts) // _PIECES)]
    for part in chosen:
        for span in (
            [slice(0, len(part))] if whole else spread(len(part), _PIECES // len(chosen), _BLOCK // 4)
        ):
            for start in range(span.start, span.stop, _BLOCK):
                with np.errstate(all="ignore"):
                    values = part.sample_format.scaled(part.rows[start : min(start + _BLOCK, span.stop)])
                yield np.abs(values)
