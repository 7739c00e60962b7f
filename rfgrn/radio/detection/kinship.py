"""One signal for each transmitter: its tones and sidebands are joined, and its ghosts dropped."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import fft

from rfgrn.radio.detection.bands import cover
from rfgrn.radio.detection.dependence import FADE, are_locked, correlate_bands, harmonic_orders, is_harmonic
from rfgrn.radio.detection.measurement import Signal, measure
from rfgrn.radio.detection.relations import FAINT, Kin, Pair, combs, judge_by_boxes
from rfgrn.radio.detection.spectra import transform
from rfgrn.radio.detection.structure import railed_share
from rfgrn.radio.detection.timeline import Timeline
from rfgrn.radio.samples import Samples

_RIVALS = 3  # a signal is compared with this many of the strongest, and of the nearest, at its time
_MOST_AT_ONCE = 256  # signals considered as rivals or peers of one
_OVERLOAD = 0.05  # the share of clipped values at which nothing faint can be trusted
_TESTED = (1 << 14, 1 << 18)  # the fewest and most samples in a comparison


class Judge:
    """Remembers its verdicts and its last spectra, since pairs and spans recur."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.strangers: set[tuple[Signal, Signal]] = set()
        self.spectrum = lru_cache(maxsize=4)(
            lambda start, length: transform(samples, start, start + length, int(FADE * length))[0]
        )

    def resolve(self, signals: list[Signal]) -> list[Signal]:
        """Measured `signals`, with each that belongs to a stronger one joined to it or dropped."""
        while True:
            kept = self.absorb(sorted(signals, key=lambda signal: -signal.energy))
            # What has grown may now reach parts that it was compared with before.
            if len(kept) == len(signals):
                return kept
            signals = kept

    def absorb(self, signals: list[Signal]) -> list[Signal]:
        """What is left of `signals` when each has been offered to those before it."""
        kept: list[Signal] = []
        grown, length = set(), len(self.samples)
        peers_of, timeline = _peer_finder(signals, length), Timeline(length, len(signals))
        extents = np.empty((3, len(signals)))  # the start, stop and reach of what is kept
        for signal in signals:
            around = timeline.near(signal.start - signal.reach, signal.stop + signal.reach)
            start, stop, reach = extents[:, around]
            shared = np.minimum(stop, signal.stop) - np.maximum(start, signal.start)
            near = np.flatnonzero(shared > -np.maximum(reach, signal.reach))
            near = near[np.argsort(shared[near] <= 0, kind="stable")][:_MOST_AT_ONCE]
            index, kin = len(kept), Kin.STRANGER
            if rivals := around[near].tolist():
                peers, covered = peers_of(signal), bool(shared[near].clip(0).sum() > 0.6 * signal.duration)
                nearest = sorted(rivals, key=lambda i: kept[i].band.gap(signal.band))
                for index in dict.fromkeys(nearest[:_RIVALS] + rivals[:_RIVALS]):
                    kin = self.relation(Pair(kept[index], signal, peers, covered, length))
                    if kin is not Kin.STRANGER:
                        break
            if kin is Kin.STRANGER:
                index = len(kept)
                kept.append(signal)
            elif kin is Kin.PART:
                kept[index] = _join(kept[index], signal)
                grown.add(index)
            main = kept[index]
            extents[:, index] = main.start, main.stop, main.reach
            timeline.add(index, main.start - main.reach, main.stop + main.reach)
        kept = [measure(self.samples, signal) if i in grown else signal for i, signal in enumerate(kept)]
        return [signal for signal in kept if signal.power > 0]

    def relation(self, pair: Pair) -> Kin:
        if (pair.main, pair.other) in self.strangers:
            return Kin.STRANGER
        kin = judge_by_boxes(pair) or self.judge_by_samples(pair)
        if kin is Kin.STRANGER:
            self.strangers.add((pair.main, pair.other))
        return kin

    def judge_by_samples(self, pair: Pair) -> Kin:
        main, other = pair.main, pair.other
        looks = 16000 if pair.spoken else 4000  # syllables are slow
        wanted = np.clip(2 ** round(np.log2(looks / max(main.band.width, other.band.width))), *_TESTED)
        length = fft.prev_fast_len(int(min(wanted, max(pair.shared * 15 // 16, 1))), real=True)
        start = max(main.start, other.start) + (pair.shared - length) // 2
        faint = pair.ratio < FAINT
        if faint and not pair.adjoins and railed_share(self.samples, start, start + length) > _OVERLOAD:
            return Kin.GHOST
        spectrum = self.spectrum(start, length)
        if any(are_locked(spectrum, lines) for lines in combs(pair)):
            return Kin.PART
        orders = harmonic_orders(main.band, other.band) if pair.ratio < 0.2 else []
        if any(is_harmonic(spectrum, main.band, other.band, order) for order in orders):
            return Kin.GHOST
        sigmas = 2.5 if pair.spoken and pair.adjoins else 4.5
        return _judge_by_correlation(pair, correlate_bands(spectrum, main.band, other.band, sigmas))


def _peer_finder(signals: list[Signal], length: int) -> Callable[[Signal], list[Signal]]:
    """From a signal to those of `signals` that start and stop about when it does."""
    starts, stops = np.array([(signal.start, signal.stop) for signal in signals]).reshape(-1, 2).T
    timeline = Timeline(length, len(signals))
    for number, signal in enumerate(signals):
        timeline.add(number, signal.start, signal.start)

    def peers_of(signal: Signal) -> list[Signal]:
        slack = signal.duration / 2
        near = timeline.near(signal.start - slack, signal.start + slack)
        alike = np.abs(starts[near] - signal.start) + np.abs(stops[near] - signal.stop) < slack
        return [signals[number] for number in near[alike][:_MOST_AT_ONCE]]

    return peers_of


def _judge_by_correlation(pair: Pair, correlation: float) -> Kin:
    if correlation == 0:
        return Kin.STRANGER
    # Tones take turns, and the two sidebands of a carrier are each other's copies.
    equals = pair.ratio > FAINT and (correlation < 0 or (correlation > 0.7 and pair.ratio > 0.5))
    short_pulses = correlation > 0.5 and pair.ratio > 0.03 and pair.spoken and pair.main.in_lines > 0.3
    lasts = pair.during and pair.shared > 0.6 * pair.main.duration
    if (pair.adjoins and (pair.during or equals)) or (lasts and (equals or short_pulses)):
        return Kin.PART
    return Kin.GHOST if pair.ratio < 0.3 and (pair.during or correlation > 0) else Kin.STRANGER


def _join(main: Signal, part: Signal) -> Signal:
    """`main` grown by `part`. A minor part only widens the search, and measuring then weighs it."""
    search, band = cover((signal.search, signal.band) for signal in (main, part))
    inside = max(main.start - part.start, part.stop - main.stop) < main.duration / 8
    if inside and (main.bare or (part.energy < FAINT * main.energy and part.power < main.power / 2)):
        return replace(main, search=search)
    blur = (
        6 / part.search.width if part.search.width < main.search.width / 2 else 0
    )  # of a narrow part's ends
    start = part.start if part.start < main.start - blur else main.start
    stop = part.stop if part.stop > main.stop + blur else main.stop
    return replace(
        main,
        start=start,
        stop=stop,
        search=search,
        band=band,
        calm=None,
        noise=np.minimum(main.noise, part.noise),
        duty=min((main.duty * main.duration + part.duty * part.duration) / (stop - start), 1),
        reach=max(main.reach, part.reach),
    )
