"""Bringing samples of any gain into float32's safe range, and counting those that are wild."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from rfgrn.data.captures import wild
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.stored import StoredSamples
from rfgrn.errors import InputError
from rfgrn.radio.pieces import spread

_SAFE_EXPONENT = 20  # within 2 ** this of 1, fourth powers fit float32
_WHOLE = 2**24  # a longer recording is looked at in pieces
_PIECES, _PIECE, _BLOCK = 16, 2**15, 2**17
_GLITCHES = 256  # so many samples in one octave, if they are under 1% of all, do not set the level
_EXPONENTS = np.arange(-1073, 1025)  # of float64, as frexp gives them


def levelled(recording: Recording) -> Recording:
    """The recording, scaled by a power of two if its level is extreme, with notes on what was changed.

    A power of two changes no digit of a sample, so results are those of the same signal at a usual gain.
    """
    parts = [cast(StoredSamples, segment.samples) for segment in recording.segments]
    if parts[0].sample_format.dtype.kind != "f" and parts[0].sample_format.width <= 2:
        return recording
    total, exponent, notes = sum(map(len, parts)), 0, recording.notes
    level, n_wild, seen = _glance(parts, whole=total <= _WHOLE)
    if 2.0**-_SAFE_EXPONENT < level < wild.RANGE:
        parts = [replace(part, level=level) for part in parts]
    else:  # pieces may have missed every burst, and the peak may be damage
        top = _top_exponent(parts)
        exponent = top if abs(top) >= _SAFE_EXPONENT else 0
        parts = [replace(part, doublings=-exponent, level=2.0 ** (top - exponent)) for part in parts]
        _, n_wild, seen = _glance(parts, whole=total <= _WHOLE)
    if n_wild == total:
        raise InputError("holds only NaN or infinity; check the program that wrote it")
    if n_wild:
        among = f"{seen:,} samples" if seen == total else f"the {seen:,} samples looked at"
        notes += (f"{n_wild:,} of {among} are NaN, infinite or wild; all such are read as 0",)
    if exponent:
        notes += (
            f"its values reach about 1e{round(exponent * np.log10(2))}, so they are scaled by 2^{-exponent}",
        )
    segments = tuple(
        replace(segment, samples=part) for segment, part in zip(recording.segments, parts, strict=True)
    )
    return replace(recording, segments=segments, notes=notes)


def _glance(parts: Sequence[StoredSamples], *, whole: bool) -> tuple[float, int, int]:
    """The largest value that is not wild, the number of samples that are, and the number looked at."""
    peak, n_wild, seen = 0.0, 0, 0
    for part, span in _blocks(parts, whole=whole):
        samples, count = part.repaired(span)
        values = samples.view(np.float32)
        peak = max(peak, float(values.max()), -float(values.min()))
        n_wild, seen = n_wild + count, seen + len(samples)
    return peak, n_wild, seen


def _top_exponent(parts: Sequence[StoredSamples]) -> int:
    """That of the highest octave which many samples lie in, or 0. Damaged bytes spread over all octaves."""
    counts = np.zeros(len(_EXPONENTS), int)
    for part, span in _blocks(parts, whole=True):
        with np.errstate(invalid="ignore"):
            larger = np.maximum(*abs(part.sample_format.scaled(part.rows[span])).T)
        exponents = np.frexp(larger[(larger > 0) & (larger < np.inf)])[1]
        counts += np.bincount(exponents - _EXPONENTS[0], minlength=len(counts))
    common = _EXPONENTS[counts > min(_GLITCHES, counts.sum() // 100)]
    return int(common[-1]) if len(common) else 0


def _blocks(parts: Sequence[StoredSamples], *, whole: bool) -> Iterator[tuple[StoredSamples, slice]]:
    chosen = parts if whole else parts[:: -(-len(parts) // _PIECES)]
    for part in chosen:
        for span in [slice(0, len(part))] if whole else spread(len(part), _PIECES // len(chosen), _PIECE):
            for start in range(span.start, span.stop, _BLOCK):
                yield part, slice(start, min(start + _BLOCK, span.stop))
