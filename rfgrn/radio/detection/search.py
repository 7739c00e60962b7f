"""The search from samples to boxes.

Each block of the capture gives a waterfall, a noise floor, patches over that floor and the bursts in them.
The bursts of the whole capture are then joined into signals, measured, cut into channels, and cleared of
ghosts.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rfgrn.errors import InputError
from rfgrn.radio.box import Box
from rfgrn.radio.detection.bands import Band, wrap
from rfgrn.radio.detection.bursts import Burst, find_bursts
from rfgrn.radio.detection.channels import split_channels, split_packets
from rfgrn.radio.detection.floor import estimate_floor
from rfgrn.radio.detection.grouping import join_bursts, sort_into_channels
from rfgrn.radio.detection.kinship import Judge
from rfgrn.radio.detection.measurement import Signal, measure
from rfgrn.radio.detection.overlays import find_layered_patches
from rfgrn.radio.detection.spectra import make_waterfall, read
from rfgrn.radio.detection.spurs import clear_lines, is_dc_residue, is_hum
from rfgrn.radio.samples import Samples
from rfgrn.threads import thread_map

MAX_SIGNALS = 20_000
MAX_BURSTS = 300_000  # each pulse of a message counts
SHORTEST = 64  # samples; fewer hold no evidence
_BLOCK = 1 << 23  # samples that share one noise floor
_CONTEXT = 1 << 20  # samples, at most, searched around a marked span


class Findings(NamedTuple):
    """The boxes of a capture, and the frequencies of the spurs that got none, the strongest first."""

    boxes: list[Box]
    spurs: list[float]


def find_signals(samples: Samples) -> list[Box]:
    """Every transmission in a capture, in order of start.

    Parameters
    ----------
    samples : Samples
        Read in slices, so memory does not grow with its length. Values that are not finite count as zero.

    Raises
    ------
    InputError
        If it holds more than `MAX_SIGNALS` signals or `MAX_BURSTS` bursts and pulses.
    """
    return search(samples).boxes


def search(samples: Samples) -> Findings:
    """`find_signals`, with what it set aside."""
    signals, spurs = _signals(samples)
    return Findings(sorted(map(Signal.box, signals), key=lambda box: (box.start, box.offset)), spurs)


def measure_box(samples: Samples, start: int, stop: int, band: tuple[float, float] | None = None) -> Box:
    """The box from `start` to `stop`, with the band and SNR that `find_signals` would measure there.

    Parameters
    ----------
    band : (float, float), optional
        The lowest and highest frequency to look at, in cycles a sample. By default the strongest signal in
        the span is taken. Where nothing stands over the noise, the box has all of the band.
    """
    marked = Band(min(band), max(band)) if band else Band(-0.5, 0.5)
    marked = Band.around(marked.centre, float(np.clip(marked.width, 1 / max(stop - start, 1), 1)))
    first, last = max(start, 0), min(stop, len(samples))
    if last - first < SHORTEST:
        return Box(start, stop, wrap(marked.centre), marked.width)
    reach = min(last - first + 2048, _CONTEXT // 2)
    origin = max((first + last) // 2 - reach, 0)
    context = read(samples, origin, min((first + last) // 2 + reach, len(samples)))[0]

    def energy_inside(signal: Signal) -> float:
        shared = min(signal.stop + origin, last) - max(signal.start + origin, first)
        return signal.power * shared * (signal.band.gap(marked) < 0)

    signal = max(_signals(context)[0], key=energy_inside, default=None)
    if signal is None or energy_inside(signal) <= 0:
        waterfall = make_waterfall(context, 0, len(context))
        noise = estimate_floor(context, waterfall).noise.astype(float) * waterfall.unit
        signal = Signal(first, last, marked, marked, noise, np.zeros_like(noise))
    elif band:
        signal = replace(signal, search=marked, band=min(signal.band, marked, key=lambda band: band.width))
    return replace(
        measure(samples, replace(signal, start=first, stop=last, pulses=(), calm=None)).box(),
        start=start,
        stop=stop,
    )


def _signals(samples: Samples) -> tuple[list[Signal], list[float]]:
    """The signals, and the spurs of the block that has most."""
    if len(samples) < SHORTEST:
        return [], []
    edges = np.linspace(0, len(samples), -(-len(samples) // _BLOCK) + 1).astype(int).tolist()
    bursts: list[Burst] = []
    spurs: list[float] = []
    with thread_map(threaded=len(edges) > 2) as each:
        for block, lines in each(partial(_survey, samples), list(pairwise(edges))):
            bursts += block
            spurs = max(spurs, lines, key=len)
            _check_count(len(bursts), MAX_BURSTS, "bursts and pulses")
        rough = [signal for channel in sort_into_channels(bursts) for signal in join_bursts(channel)]
        _check_count(len(rough), MAX_SIGNALS, "signals")
        signals = [signal for found in each(partial(_measure_channels, samples), rough) for signal in found]
    signals = [signal for signal in signals if not is_hum(samples, signal)]
    judge = Judge(samples)
    parts, joined = set(signals), judge.resolve(signals)
    signals = [cut for one in joined for cut in ([one] if one in parts else split_packets(samples, one))]
    if len(signals) > len(joined):  # some of the packets may be known already
        signals = judge.resolve(signals)
    _check_count(len(signals), MAX_SIGNALS, "signals")
    return [one for one in signals if _stands_out(one.box()) and not is_dc_residue(samples, one)], spurs


def _measure_channels(samples: Samples, rough: Signal) -> list[Signal]:
    signal = measure(samples, rough)
    return split_channels(samples, signal) if signal.power > 0 else []


def _stands_out(box: Box) -> bool:
    """A real floor is uneven by a decibel or so, and by more where faint spurs crowd into a narrow band."""
    return box.snr_db > (1.5 if box.bandwidth > 0.004 else 4)


def _survey(samples: Samples, span: tuple[int, int]) -> tuple[list[Burst], list[float]]:
    waterfall = make_waterfall(samples, *span)
    floor = estimate_floor(samples, waterfall)
    bursts = [
        burst for patch in find_layered_patches(waterfall, floor) for burst in find_bursts(samples, patch)
    ]
    return bursts, clear_lines(waterfall, floor.spurs / floor.noise)


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"the capture holds more than {limit:,} {what}; cut it into shorter files")
