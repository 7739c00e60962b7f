"""Which bursts make one transmission."""

import numpy as np

from rfgrn.radio.detection.bands import cover, wrap
from rfgrn.radio.detection.bursts import Burst
from rfgrn.radio.detection.measurement import Signal
from rfgrn.radio.detection.patches import PACKET

_PACKET_GAP = 50.0  # in 1 / bandwidth; a shorter gap is a fade or a run of zeros
_SPEECH_PAUSE = 4000.0  # in 1 / bandwidth: over a second at 3 kHz
_REPLY = 8.0  # the ratio of powers at which the next packet is another transmitter's
_TONE_BINS = 7  # of the waterfall
_SPARSE = 0.01  # the share of the time under which pulses are measured one by one
_SAMPLED = 1 << 14  # samples of such pulses that are read
_CLICK = 48  # samples; what is on for less is static


def sort_into_channels(bursts: list[Burst]) -> list[list[Burst]]:
    """Bursts that share a band, each list in order of time."""
    channels: list[list[Burst]] = []
    centres, widths = np.empty((2, len(bursts)))
    patch, index = None, 0
    for burst in bursts:
        if burst.patch is not patch:
            patch, known = burst.patch, len(channels)
            core = patch.core
            apart = np.abs(wrap(centres[:known] - core.centre))
            mismatch = (2 * apart + np.abs(widths[:known] - core.width)) / (widths[:known] + core.width)
            brief = (burst.stop - burst.start) * core.width < PACKET  # a pulse's band is roughly known
            index = int(np.argmin(np.append(mismatch, 0.85 if brief else 0.6)))
            if index == known:
                channels.append([])
                centres[index], widths[index] = wrap(core.centre), core.width
        channels[index].append(burst)
    return [sorted(channel, key=lambda burst: burst.start) for channel in channels]


def join_bursts(channel: list[Burst]) -> list[Signal]:
    """The transmissions of one channel, not yet measured.

    A packet stands alone. Pulses join across gaps like those of their code, and syllables across pauses.
    """
    starts, stops = np.array([(burst.start, burst.stop) for burst in channel]).T
    widths = np.array([burst.patch.core.width for burst in channel])
    durations, gaps = stops - starts, starts[1:] - np.maximum.accumulate(stops)[:-1]
    pulse = (durations * widths < PACKET) | [burst.swept for burst in channel]
    uneven = np.array([burst.uneven for burst in channel])
    pauses = np.array([burst.pause for burst in channel])
    reach = np.maximum(_PACKET_GAP / widths, 10 * pauses)
    if pulse.any():
        code = max(
            10 * np.quantile(durations[pulse], 0.75), 2.5 * _longest_common(gaps[pulse[:-1] & pulse[1:]])
        )
        reach[pulse] = np.maximum(reach[pulse], code)
    reach = np.maximum(
        reach, 3.5 * durations * (durations * widths < 2.5 * PACKET) * (widths > 0.08)
    )  # a lone OFDM symbol
    bridged = gaps <= np.maximum(reach[:-1], reach[1:])
    steps = np.abs(np.diff(np.log([burst.power for burst in channel])))
    packets = ~(pulse | uneven | (pauses > 0))
    bridged &= ~(packets[:-1] & packets[1:] & (steps > np.log(_REPLY)) & (gaps > 0))
    if (
        sum(burst.plain for burst in channel) >= 5
        and widths.max() * len(channel[0].patch.noise) <= _TONE_BINS
    ):
        bridged |= gaps <= 4 * np.median(durations)  # keying too slow to widen the tone
    spoken = durations[uneven | pulse].sum()
    if uneven.any() and spoken > 0.4 * durations.sum():
        bridged |= gaps <= np.minimum(_SPEECH_PAUSE / widths[1:], 0.4 * durations.max() + 0.1 * spoken)
    signals = []
    for members in np.split(np.arange(len(channel)), np.flatnonzero(~bridged) + 1):
        start, stop = int(starts[members[0]]), int(stops[members].max())
        if durations[members].sum() >= _CLICK:
            duty = min(float(durations[members].sum()) / (stop - start), 1)
            packet = bool(durations[members[packets[members]]].sum() > 0.8 * (stop - start))
            longest_first = [channel[i].patch for i in members[np.argsort(-durations[members])]]
            search, band = cover(dict.fromkeys((patch.band, patch.core) for patch in longest_first))
            noise, spurs = longest_first[0].noise, longest_first[0].spurs
            own_reach = float(reach[members].max())
            if uneven[members].any():
                own_reach = max(own_reach, min(_SPEECH_PAUSE / band.width, (stop - start) / 2))
            sampled = members[:: durations[members].sum() // _SAMPLED + 1] if duty < _SPARSE else ()
            pulses = tuple((channel[i].start, channel[i].stop) for i in sampled)
            calm = next((patch.calm for patch in longest_first if patch.calm), None)
            signals.append(
                Signal(start, stop, search, band, noise, spurs, duty, packet, own_reach, pulses, calm)
            )
    return signals


def _longest_common(gaps: np.ndarray) -> float:
    """The longest gap that recurs often, as those of a code or a radar do and those of static do not."""
    gaps = np.sort(gaps)
    alike = np.searchsorted(gaps, 1.04 * gaps, side="right") - np.searchsorted(gaps, 0.96 * gaps)
    return float(gaps[alike >= max(4, 0.2 * len(gaps))].max(initial=0))
