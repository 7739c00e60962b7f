"""Bringing samples of any gain into float32's safe range, and counting those that are not numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import WILD_EXPONENT
from rfgrn.data.captures.stored import StoredSamples
from rfgrn.errors import InputError
from rfgrn.radio.pieces import spread

_SAFE_EXPONENT = 20  # within 2 ** this of 1, fourth powers fit float32
_WHOLE = 2**24  # a longer recording is looked at in pieces
_PIECES, _BLOCK = 16, 2**15
_GLITCHES = 256  # so many of the largest samples, if they are under 1% of all, do not set the level
_EXPONENTS = np.arange(-1073, 1025)  # of float64, as frexp gives them


def levelled(recording: Recording) -> Recording:
    """The recording, scaled by a power of two if its level is extreme, with notes on what was changed.

    A power of two changes no digit of a sample, so results are those of the same signal at a usual gain.
    """
    parts = [cast(StoredSamples, segment.samples) for segment in recording.segments]
    if parts[0].sample_format.dtype.kind != "f" and parts[0].sample_format.width <= 2:
        return recording
    total = sum(map(len, parts))
    peak, invalid, seen = _glance(parts, whole=total <= _WHOLE)
    exponent, notes = 0, recording.notes
    if not 2.0**-_SAFE_EXPONENT < peak < 2.0**_SAFE_EXPONENT:  # pieces may have missed every burst
        (exponent, invalid), seen = _extreme_level(parts), total
    if invalid == total:
        raise InputError("holds only NaN or infinity; check the program that wrote it")
    if invalid:
        among = f"{seen:,} samples" if seen == total else f"the {seen:,} samples looked at"
        notes += (f"{invalid:,} of {among} are NaN, infinite or wild; all such are read as 0",)
    if exponent:
        notes += (
            f"its values reach about 1e{round(exponent * np.log10(2))}, so they are scaled by 2^{-exponent}",
        )
    segments = tuple(
        replace(segment, samples=replace(part, doublings=-exponent))
        for segment, part in zip(recording.segments, parts, strict=True)
    )
    return replace(recording, segments=segments, notes=notes)


def _glance(parts: Sequence[StoredSamples], *, whole: bool) -> tuple[float, int, int]:
    """The largest finite value, the number of samples that are not finite, and the number looked at."""
    peak, invalid, seen = 0.0, 0, 0
    for values, left_out in _finite_blocks(parts, whole):
        peak = max(peak, float(values.max(initial=0)), -float(values.min(initial=0)))
        invalid, seen = invalid + left_out, seen + len(values) + left_out
    return peak, invalid, seen


def _extreme_level(parts: Sequence[StoredSamples]) -> tuple[int, int]:
    """The binary exponent to take out, or 0, and the number of samples that will be read as 0."""
    counts, invalid = np.zeros(len(_EXPONENTS), int), 0
    for values, left_out in _finite_blocks(parts, whole=True):
        larger = np.maximum(abs(values[:, 0]), abs(values[:, 1]))
        counts += np.bincount(np.frexp(larger[larger > 0])[1] - _EXPONENTS[0], minlength=len(counts))
        invalid += left_out
    at_least = counts[::-1].cumsum()[::-1]
    common = _EXPONENTS[at_least > min(_GLITCHES, at_least[0] // 100)]
    exponent = int(common[-1]) if len(common) and abs(common[-1]) >= _SAFE_EXPONENT else 0
    return exponent, invalid + int(counts[exponent + WILD_EXPONENT < _EXPONENTS].sum())


def _finite_blocks(parts: Sequence[StoredSamples], whole: bool) -> Iterator[tuple[np.ndarray, int]]:
    """Blocks of I and Q of shape (n, 2), without the samples that are not finite, and the number of those."""
    chosen = parts if whole else parts[:: -(-len(parts) // _PIECES)]
    for part in chosen:
        precision = np.float32 if part.sample_format.name == "cf32" else np.float64
        for span in [slice(0, len(part))] if whole else spread(len(part), _PIECES // len(chosen), _BLOCK):
            for start in range(span.start, span.stop, _BLOCK):
                with np.errstate(invalid="ignore"):
                    values = part.sample_format.scaled(
                        part.rows[start : min(start + _BLOCK, span.stop)], precision
                    )
                finite = np.isfinite(values)
                kept = values if finite.all() else values[finite.all(axis=1)]
                yield kept, len(values) - len(kept)
