"""One signal for each transmitter: its tones and sidebands are joined, and its ghosts dropped."""

from dataclasses import replace
from enum import Enum
from functools import lru_cache

import numpy as np
from scipy import fft

from rfgrn.radio.detection.bands import Band, cover, wrap
from rfgrn.radio.detection.dependence import FADE, correlate_bands, harmonic_orders, is_harmonic
from rfgrn.radio.detection.measurement import Signal, measure
from rfgrn.radio.detection.patches import PACKET
from rfgrn.radio.detection.spectra import transform
from rfgrn.radio.detection.structure import railed_share
from rfgrn.radio.samples import Samples

_RIVALS = 3  # a signal is compared with this many of the strongest, and of the nearest, at its time
_FAINT = 10**-1.2  # of a signal's power
_SPURIOUS = 10**-3.5  # of its power: a cheap transmitter's spurious emissions
_OVERLOAD = 0.05  # share of clipped values at which nothing faint can be trusted
_TESTED = (1 << 14, 1 << 18)  # samples in a comparison, between which it aims at 4,000 looks


class Kin(Enum):
    """What a signal is to a stronger one."""

    STRANGER = 0
    PART = 1
    GHOST = 2


def resolve_kinship(samples: Samples, signals: list[Signal]) -> list[Signal]:
    judge = _Judge(samples)
    while True:
        kept = judge.absorb(sorted(signals, key=lambda signal: -signal.energy))
        # What has grown may now reach parts that it was compared with before.
        if len(kept) == len(signals):
            return kept
        signals = kept


class _Judge:
    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.strangers: set[tuple[Signal, Signal]] = set()
        self.spectrum = lru_cache(maxsize=2)(
            lambda start, length: transform(samples, start, start + length, int(FADE * length))[0]
        )

    def absorb(self, signals: list[Signal]) -> list[Signal]:
        """What is left of `signals` when each has been offered to those before it."""
        kept: list[Signal] = []
        grown = set()
        spans = np.array([(signal.start, signal.stop) for signal in signals]).reshape(-1, 2)
        starts, stops, reaches = np.empty((3, len(signals)), int)
        for signal in signals:
            count = len(kept)
            shared = np.minimum(stops[:count], signal.stop) - np.maximum(starts[:count], signal.start)
            rivals = np.flatnonzero(shared > -np.maximum(reaches[:count], signal.reach))
            rivals = rivals[np.argsort(shared[rivals] <= 0, kind="stable")][:256].tolist()
            covered = shared[rivals].clip(0).sum() > 0.6 * signal.duration
            nearest = sorted(rivals, key=lambda i: kept[i].band.gap(signal.band))[:_RIVALS]
            kin, peers = Kin.STRANGER, []
            if rivals:
                alike = np.abs(spans - (signal.start, signal.stop)).sum(1) < signal.duration / 2
                peers = [signals[i] for i in np.flatnonzero(alike)]
            for i in dict.fromkeys(nearest + rivals[:_RIVALS]):
                if (kept[i], signal) not in self.strangers:
                    kin = self.relation(kept[i], signal, peers, covered)
                if kin is Kin.PART:
                    kept[i] = _join(kept[i], signal)
                    starts[i], stops[i], reaches[i] = kept[i].start, kept[i].stop, kept[i].reach
                    grown.add(i)
                if kin is not Kin.STRANGER:
                    break
                self.strangers.add((kept[i], signal))
            else:
                starts[count], stops[count], reaches[count] = signal.start, signal.stop, signal.reach
                kept.append(signal)
        return [measure(self.samples, signal) if i in grown else signal for i, signal in enumerate(kept)]

    def relation(self, main: Signal, other: Signal, peers: list[Signal], covered: bool) -> Kin:
        """What `other` is to `main`. It shares its time with `peers`, and may be `covered` by stronger ones."""
        shared = min(main.stop, other.stop) - max(main.start, other.start)
        during = shared > 0.6 * other.duration
        narrower = min(main.band.width, other.band.width)
        ratio = other.power / max(main.power, 1e-300)
        faint = ratio < _FAINT
        if _is_click(main, other, shared):
            return Kin.GHOST
        if covered and other.energy < _FAINT * main.energy and _is_splatter(main, other):
            return Kin.GHOST
        if main.band.gap(other.band) < -narrower / 2:
            return _overlapping(main, other, ratio, shared, covered)
        if shared <= 0 or not (during or covered):
            return Kin.STRANGER
        apart = main.search.gap(other.search)
        adjoins = apart < 1.5 * narrower
        cycles = other.duration * other.band.width
        spoken = _may_be_speech(other) and (_may_be_speech(main) or not main.packet)
        if during:
            scrap = cycles < (2 if main.packet else 3) * PACKET or (spoken and other.duration < 0.4 * main.duration)
            if scrap and (apart <= 0 or (apart < main.band.width and not main.packet and not other.bare)):
                return Kin.GHOST if other.energy < _FAINT * main.energy else Kin.PART
            if main.band.gap(other.band) < 0.15 * narrower and self.coincide(main, other):
                return Kin.PART
            if main.bare and other.bare and _in_comb(main, other, peers):
                return Kin.PART
            if ratio < 0.3 and (main.in_lines > 0.5 or other.bare) and _has_twin(main, other, peers):
                return Kin.PART if main.bare or adjoins else Kin.GHOST
        if during and ratio < _SPURIOUS and self.is_burst(main) and other.duration > main.duration / 4:
            return Kin.GHOST

        wanted = np.clip(2 ** round(np.log2((16000 if spoken else 4000) / max(main.band.width, other.band.width))), *_TESTED)
        length = fft.prev_fast_len(int(min(wanted, max(shared * 15 // 16, 1))), real=True)
        start = max(main.start, other.start) + (shared - length) // 2
        if faint and covered and not adjoins and railed_share(self.samples, start, start + length) > _OVERLOAD:
            return Kin.GHOST
        spectrum = self.spectrum(start, length)
        orders = harmonic_orders(main.band, other.band) if ratio < 0.2 else []
        if any(is_harmonic(spectrum, main.band, other.band, order) for order in orders):
            return Kin.GHOST
        correlation = correlate_bands(spectrum, main.band, other.band, 2.5 if spoken and adjoins else 4.5)
        if correlation == 0:
            return Kin.STRANGER
        tones = not faint and (correlation < 0 or (correlation > 0.7 and ratio > 0.5))
        if (during and (adjoins or (tones and shared > 0.6 * main.duration))) or (tones and adjoins):
            return Kin.PART
        return Kin.GHOST if ratio < 0.3 and (during or correlation > 0) else Kin.STRANGER

    def is_burst(self, signal: Signal) -> bool:
        return signal.duration < 0.98 * len(self.samples)

    def coincide(self, main: Signal, other: Signal) -> bool:
        """Whether both are seen to start and stop together."""
        slack = 8 / min(main.band.width, other.band.width) + main.duration / 100
        return self.is_burst(main) and abs(main.start - other.start) + abs(main.stop - other.stop) < slack


def _overlapping(main: Signal, other: Signal, ratio: float, shared: int, covered: bool) -> Kin:
    """What `other` is to `main`, with which it shares a band."""
    widening = other.band.width / main.band.width
    slight = other.energy < _FAINT * main.energy
    if shared < 0.6 * other.duration and not (covered and shared > 0):
        # One follows the other: a carrier keyed up early, or more of a message.
        alike = 0.6 < ratio * main.duty / other.duty < 1.6
        return Kin.PART if alike or (not (main.packet or other.packet) and widening < 4 and ratio > 0.005) else Kin.STRANGER
    stands_out = (widening > 4 and ratio > _FAINT) or (widening < 0.25 and ratio > 4 * widening)
    if stands_out and other.packet and not (main.bare or other.bare):
        return Kin.STRANGER
    if slight and (not main.bare or other.band.width > 4 * main.search.width):
        return Kin.GHOST
    return Kin.PART if shared > 0.6 * other.duration or not slight else Kin.GHOST


def _is_click(main: Signal, other: Signal, shared: int) -> bool:
    """Whether `other` is no more than the splash of an edge of `main`."""
    brief = other.duration * max(other.band.width, other.search.width / 2) < PACKET
    elsewhere = other.band.width > 2 * main.band.width or main.band.gap(other.band) > 0
    slight = other.energy < _FAINT * main.energy and other.power < main.power / 2
    return brief and slight and elsewhere and shared > -other.duration and other.duration < main.duration / 2


def _is_splatter(main: Signal, other: Signal) -> bool:
    """Whether `other` is a ragged haze beside or around `main`, or the faint top of its speech."""
    near = main.search.gap(other.search) < 2 * max(main.search.width, other.band.width)
    if not main.packet and other.duration < main.duration / 4 and other.box().snr_db < 12:
        return near
    return near and not other.packet and other.band.width > 4 * max(main.band.width, main.search.width / 2)


def _may_be_speech(signal: Signal) -> bool:
    return not signal.packet and signal.in_lines < 0.5


def _join(main: Signal, part: Signal) -> Signal:
    search, band = cover((signal.search, signal.band) for signal in (main, part))
    inside = max(main.start - part.start, part.stop - main.stop) < main.duration / 8
    if inside and (main.bare or (part.energy < _FAINT * main.energy and part.power < main.power / 2)):
        return replace(main, search=search)
    start, stop = min(main.start, part.start), max(main.stop, part.stop)
    duty = min((main.duty * main.duration + part.duty * part.duration) / (stop - start), 1)
    return replace(main, start=start, stop=stop, search=search, band=band, duty=duty, reach=max(main.reach, part.reach))


def _in_comb(main: Signal, other: Signal, peers: list[Signal]) -> bool:
    """Whether a third line is evenly spaced with two, as under FM by a tone or a repeated pattern."""
    first, step = main.band.centre, wrap(other.band.centre - main.band.centre)
    return any(
        abs(wrap(peer.band.centre - first - steps * step)) < other.band.width / 4
        for peer in peers
        if peer.bare and peer.power > 0.003 * main.power
        for steps in (-1, 0.5, 2)
    )


def _has_twin(main: Signal, other: Signal, peers: list[Signal]) -> bool:
    """Whether a like signal mirrors `other` about `main`, as sidebands do."""
    mirror = 2 * main.band.centre - other.band.centre
    return any(
        twin is not other
        and abs(wrap(twin.band.centre - mirror)) < other.band.width / 4
        and other.power / 2 < twin.power < other.power * 2
        and other.band.width / 2 < twin.band.width < other.band.width * 2
        for twin in peers
    )
