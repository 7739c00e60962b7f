"""Signals that come from one transmitter: its tones and sidebands are joined, and its ghosts dropped.

Two transmitters key and modulate independently, so the powers in their bands do not correlate. The parts
of one do: FSK tones take turns, while sidebands, splatter and harmonics rise and fall together.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import fft

from rfgrn.radio.detection.bands import Band, wrap
from rfgrn.radio.detection.measurement import Signal, measure
from rfgrn.radio.detection.patches import PACKET
from rfgrn.radio.detection.spectra import power_of, sub_band, transform
from rfgrn.radio.samples import Samples

_RIVALS = 4  # a signal is compared with this many of the strongest, and of the nearest, at its time
_FAINT = 10**-1.2  # a part with less of the power than this is a ghost, unless it adjoins the signal
_HARMONICS = (-1, -3, 5, 3)  # the IQ image, then what clipping I and Q makes
_TESTED = 1 << 18  # samples, at most


def resolve_kinship(samples: Samples, signals: list[Signal]) -> list[Signal]:
    """One signal for each transmitter."""
    while True:
        kept = _absorb(samples, sorted(signals, key=lambda signal: -signal.power * signal.duration))
        # What has grown may now reach parts that it was compared with before.
        if len(kept) == len(signals):
            return kept
        signals = kept


def _absorb(samples: Samples, signals: list[Signal]) -> list[Signal]:
    kept: list[Signal] = []
    starts, stops = np.empty((2, len(signals)), int)
    spectrum = lru_cache(maxsize=2)(lambda start, stop: transform(samples, start, stop)[0])
    for signal in signals:
        count = len(kept)
        shared = np.minimum(stops[:count], signal.stop) - np.maximum(starts[:count], signal.start)
        rivals = np.flatnonzero(shared > 0).tolist()
        nearest = sorted(rivals, key=lambda i: kept[i].band.gap(signal.band))[:_RIVALS]
        for i in dict.fromkeys(nearest + rivals[:_RIVALS]):
            verdict = _relation(spectrum, kept[i], signal, signals, len(samples))
            if verdict == "part":
                kept[i] = _join(samples, kept[i], signal)
                starts[i], stops[i] = kept[i].start, kept[i].stop
            if verdict:
                break
        else:
            starts[count], stops[count] = signal.start, signal.stop
            kept.append(signal)
    return kept


def _join(samples: Samples, main: Signal, part: Signal) -> Signal:
    joined = replace(main, search=main.search.union(part.search), duty=max(main.duty, part.duty))
    if part.power > _FAINT * main.power:
        joined = replace(
            joined,
            start=min(main.start, part.start),
            stop=max(main.stop, part.stop),
            band=main.band.union(part.band),
            duty=min(main.duty + part.duty, 1),
        )
    return main if joined.search == main.search and joined.duration == main.duration else measure(samples, joined)


def _relation(spectrum, main: Signal, other: Signal, everyone: list[Signal], length: int) -> str:
    """What `other` is to the stronger `main`: "part", "ghost", or "" for nothing."""
    start, stop = max(main.start, other.start), min(main.stop, other.stop)
    during = (stop - start) / other.duration
    gap, ratio = main.band.gap(other.band), other.power / max(main.power, 1e-300)
    narrower = min(main.band.width, other.band.width)
    faint = ratio < _FAINT
    if during > 0.5 and gap < -narrower / 2:
        if faint and other.band.width > main.band.width and not main.bare:
            return "ghost"
        if ratio < 4 or other.band.width > main.band.width / 4:
            return "part"
    if during < 0.6:
        return ""
    if faint and (other.duration * other.band.width < PACKET and not other.bare or _is_harmonic(main, other)):
        return "ghost"
    adjoins = main.search.gap(other.search) < 1.5 * max(main.band.width, other.band.width)
    if ratio < 0.3 and _has_twin(main, other, everyone):
        return "part" if main.bare or adjoins else "ghost"
    if gap < 0:
        return ""
    cycles = 4000 / max(main.band.width, other.band.width)
    spare = max(int(stop - start - min(max(cycles, 1 << 14), _TESTED)) // 2, (stop - start) // 32)
    correlation = _correlation(spectrum(start + spare, stop - spare), main.band, other.band)
    if correlation == 0:
        return ""
    if adjoins or (not faint and (correlation < 0 or correlation > 0.7) and stop - start > 0.6 * main.duration):
        return "part"
    return "ghost" if ratio < 0.3 else ""


def _is_harmonic(main: Signal, other: Signal) -> bool:
    """Whether `other` lies where the receiver puts a copy of `main`, and lasts about as long."""
    return any(
        abs(wrap(other.band.centre - order * main.band.centre)) < 0.15 * abs(order) * main.band.width + 2 / other.duration
        and other.band.width < 1.3 * abs(order) * main.band.width
        for order in _HARMONICS
    )


def _has_twin(main: Signal, other: Signal, everyone: list[Signal]) -> bool:
    """Whether a like signal mirrors `other` about `main`, as sidebands do."""
    mirror = 2 * main.band.centre - other.band.centre
    if not main.bare and other.power > _FAINT * main.power:
        return False
    return any(
        twin is not other
        and abs(twin.start - other.start) + abs(twin.stop - other.stop) < other.duration / 2
        and abs(wrap(twin.band.centre - mirror)) < other.band.width / 4
        and 0.5 < twin.power / max(other.power, 1e-300) < 2
        and 0.5 < twin.band.width / other.band.width < 2
        for twin in everyone[:256]
    )


def _correlation(spectrum: np.ndarray, first: Band, second: Band) -> float:
    """The correlation of the amplitudes in two bands, or 0 if it is too small to mean anything.

    Whole bands are tried, then their halves, which tells the copy of an FSK signal by its tones.
    """
    bins = max(len(band.bins(len(spectrum))) for band in (first, second))
    if bins < 16:
        return 0
    length = fft.next_fast_len(2 * bins, real=True)
    amplitudes = np.abs(
        [
            sub_band(spectrum, part, length)
            for band in (first, second)
            for part in (band, Band(band.low, band.centre), Band(band.centre, band.high))
        ]
    )
    shared = max(int(len(spectrum) * min(first.width, second.width) / 2), 8)
    changes = fft.rfft(amplitudes)[:, 1 : shared + 1]
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-20
    correlation = (changes[:3] @ changes[3:].conj().T).real
    # Bartlett's variance of a correlation between independent series, from their spectra.
    deviation = np.sqrt(power_of(changes[:3]) @ power_of(changes[3:]).T / 2)
    clear = np.abs(correlation) > np.maximum(4.5 * deviation, 0.2)
    return float(correlation[0, 0] if clear[0, 0] else np.abs(correlation).max(where=clear, initial=0) / 2)
