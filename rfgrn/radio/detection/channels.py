"""Cutting up what was taken for one signal: into neighbouring channels, and into packets."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from rfgrn.radio.detection.bands import Band, lobes, odd
from rfgrn.radio.detection.bursts import find_bursts, scan_bursts
from rfgrn.radio.detection.dependence import FADE
from rfgrn.radio.detection.grouping import join_bursts
from rfgrn.radio.detection.measurement import Signal, measure
from rfgrn.radio.detection.patches import Patch
from rfgrn.radio.detection.relations import FAINT
from rfgrn.radio.detection.spectra import at_bins, mean_spectrum, middle, power_of, sub_band, transform
from rfgrn.radio.samples import Samples

_BINS = 512  # across a signal that may hold many channels
_READ = 1 << 18  # samples in a spectrum, at most
_STRETCH = 200  # duration times bandwidth over which an envelope is judged
_EVEN = 1.6  # E|x|⁴: noise and OFDM have 2, half of a PSK signal's band 1.67, and all of it 1.2
_BACKGROUND = 0.005  # of the power of packets: interference that may go on between them
_SPANS = 4  # places at which a long signal is looked at


def split_channels(samples: Samples, signal: Signal) -> list[Signal]:
    """The transmitters side by side in a long, measured `signal`; itself if there is only one.

    A valley alone proves nothing, since FSK, OFDM and echoes make valleys too. But a part of one signal is
    a line or varies almost as noise does, while a whole channel keeps an even envelope.
    """
    if signal.cycles < 10 * _STRETCH or signal.duty < 0.8 or signal.duration < min(_READ, len(samples) / 4):
        return [signal]
    parts = _between_valleys(samples, signal)
    least = FAINT * max(part.power for part in parts)  # what is fainter may be a side lobe
    if sum(part.power > least for part in parts) < 2:
        return [signal]
    count = min(-(-signal.duration // _READ), _SPANS)
    even = np.empty((count, len(parts)))
    for span, shares in enumerate(even):
        ends = (signal.start + signal.duration * at // count for at in (span, span + 1))
        start, stop = middle(next(ends), next(ends), _READ)
        spectrum = transform(samples, start, stop, int(FADE * (stop - start)))[0]
        shares[:] = [_even_share(spectrum, part.band) for part in parts]
    whole = [part.power for part, share in zip(parts, even.mean(0), strict=True) if share > 0.15]
    if sum(power > least for power in whole) < 2 or sum(whole) < signal.power / 2:
        return [signal]
    return [
        piece
        for part, share in zip(parts, even.min(0), strict=True)
        for piece in _retime(samples, part, steady=share > 0.8)
    ]


def split_packets(samples: Samples, signal: Signal) -> list[Signal]:
    """The packets in a `signal` that was joined from parts; itself if it holds anything else.

    One tone of FSK comes and goes as speech does, so only the whole band shows where its packets end.
    """
    if signal.packet or signal.in_lines > 0.3:
        return [signal]
    for background in (0, _BACKGROUND):
        pieces = _retime(samples, signal, steady=False, background=background)
        packets = [piece.energy for piece in pieces if piece.packet and not piece.bare]
        if len(packets) > 1 and sum(packets) > 0.9 * signal.energy:
            return pieces
    return [signal]


def _between_valleys(samples: Samples, signal: Signal) -> list[Signal]:
    size = 2 ** int(np.log2(min(2 * _BINS / signal.search.width, signal.duration / 32, _READ / 16)))
    spectrum, frames = mean_spectrum(samples, signal.start, signal.stop, size, _READ)
    bins = signal.search.bins(size)
    smooth = ndimage.uniform_filter1d(spectrum[bins], odd(max(200 / frames, 3)))
    noise = at_bins(signal.noise, bins, size)
    parts = []
    for lobe in lobes(np.maximum(smooth, noise)):
        band, power = Band.of_bins(bins[lobe], size), float((smooth - noise)[lobe].clip(0).sum()) / size
        parts.append(replace(signal, search=band, band=band, power=power))
    return parts


def _even_share(spectrum: np.ndarray, band: Band) -> float:
    """The share of the time for which a band of a `transform` is modulated and has an even envelope."""
    inside = power_of(spectrum[band.bins(len(spectrum))]).astype(float)
    stretches = len(inside) // _STRETCH
    if stretches == 0 or inside.sum() ** 2 < 20 * np.square(inside).sum():  # a few lines
        return 0
    power = power_of(sub_band(spectrum, band, 2 * len(inside))).astype(float)
    power = power[: len(power) // stretches * stretches].reshape(stretches, -1)
    return float(np.mean(np.square(power).mean(1) < _EVEN * power.mean(1) ** 2))


def _retime(samples: Samples, signal: Signal, *, steady: bool, background: float = 0) -> list[Signal]:
    """The measured transmissions in the band of `signal`. If it is `steady`, only its ends are read.

    What is no stronger than a `background` share of its power counts as noise.
    """
    density = signal.power / signal.duty / signal.band.width
    noise = signal.noise + background * density
    patch = Patch(signal.start, signal.stop, 0, signal.search, signal.band, noise, signal.spurs, density)
    bursts = (find_bursts if steady else scan_bursts)(samples, patch)
    rough = join_bursts(bursts) if bursts else []
    pieces = [measure(samples, replace(piece, noise=signal.noise)) for piece in rough]
    return [piece for piece in pieces if piece.power > 0]
