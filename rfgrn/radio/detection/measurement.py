"""The occupied band and the power of one transmission."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from rfgrn.radio.box import Box
from rfgrn.radio.detection.bands import Band, clamp, lobes, odd, opening, wrap
from rfgrn.radio.detection.spectra import at_bins, mean_spectrum, noise_ceiling, read
from rfgrn.radio.quantiles import quantile
from rfgrn.radio.samples import Samples

MAX_SNR_DB = 80.0
OCCUPIED = 0.99
_SKIRT = 10**-2.6  # of the peak without lines; weaker skirts are left out
_BINS = 96  # across the band, at least, where the signal is long enough
_LINE_BINS = 7  # the window's main lobe
_LARGEST_FFT = 1 << 18
_BUDGET = 1 << 17  # samples read for one spectrum, unless its frames need more
_FEWEST_CYCLES = (24.0, 100.0)  # duration times bandwidth: of any box, and of a bare carrier's
_CARRIER_BAND = 0.02  # a bare carrier has no bandwidth, so its SNR is over the noise in this much


@dataclass(frozen=True, eq=False)
class Signal:
    """A transmission on its way to becoming a `Box`.

    Attributes
    ----------
    search, band : Band
        Where its power is looked for, and where it lies.
    noise, spurs : ndarray of shape (n_bins,)
        The floor across the whole band, in FFT order.
    duty : float
        The share of the time that it is on.
    packet : bool
        Whether it is on throughout at an even level, unlike pulses and speech.
    reach : float
        The longest gap, in samples, after which more of it could follow.
    pulses : tuple of (int, int)
        Spans in which it is on, if they are so rare that a spectrum of the whole would hide them.
    calm : (int, int) or None
        A span in which it is alone, if it is steady and other signals' bursts lie on it.
    power : float
        Its mean power from `start` to `stop`, once measured.
    bare : bool
        Whether it is one spectral line with no sidebands to speak of.
    in_lines : float
        The share of its power that lies in spectral lines.
    peaked : bool
        Whether its spectrum has a carrier or a cusp, as those of AM and FM do and those of data do not.
    carrier : float or None
        The frequency of a line between balanced sidebands, which marks the middle better than the skirts do.
    """

    start: int
    stop: int
    search: Band
    band: Band
    noise: np.ndarray
    spurs: np.ndarray
    duty: float = 1.0
    packet: bool = True
    reach: float = 0.0
    pulses: tuple[tuple[int, int], ...] = ()
    calm: tuple[int, int] | None = None
    power: float = 0.0
    bare: bool = False
    in_lines: float = 0.0
    peaked: bool = False
    carrier: float | None = None

    @property
    def duration(self) -> int:
        return self.stop - self.start

    @property
    def cycles(self) -> float:
        return self.duration * self.band.width

    @property
    def energy(self) -> float:
        return self.power * self.duration

    def box(self) -> Box:
        width = max(self.band.width, min(_FEWEST_CYCLES[self.bare] / self.duration, 1))
        density = float(self.noise[self.band.bins(len(self.noise))].mean())
        snr = self.power / self.duty / (density * (max(width, _CARRIER_BAND) if self.bare else width))
        snr_db = clamp(10 * math.log10(snr + 1e-30), -MAX_SNR_DB, MAX_SNR_DB)
        centre = self.band.centre if self.carrier is None else self.carrier
        return Box(int(self.start), int(self.stop), float(wrap(centre)), float(width), snr_db)


def measure(samples: Samples, signal: Signal) -> Signal:
    """`signal` with its band and power, from spectra that zoom in until the band is well resolved."""
    if signal.calm:
        alone = measure(samples, replace(signal, start=signal.calm[0], stop=signal.calm[1], calm=None))
        return replace(alone, start=signal.start, stop=signal.stop, calm=signal.calm)
    if signal.pulses:
        return _measure_pulses(samples, signal)
    largest = min(max(signal.duration // 3, min(signal.duration, 32)), _LARGEST_FFT)
    size = 0
    while True:
        wanted = 2 ** int(min(np.log2(2 * _BINS / signal.band.width), np.log2(largest)))
        if wanted <= size:
            return signal
        size = wanted
        signal = _measure_at(samples, signal, size)


def _measure_pulses(samples: Samples, signal: Signal) -> Signal:
    """Measure the pulses laid end to end, each with a margin of its own length on both sides."""
    cuts = [read(samples, max(2 * start - stop, 0), 2 * stop - start)[0] for start, stop in signal.pulses]
    train = np.concatenate(cuts)
    dense = measure(train, replace(signal, start=0, stop=len(train), duty=1 / 3, pulses=()))
    return replace(signal, band=dense.band, power=dense.power * signal.duty / dense.duty)


def _edges(power: np.ndarray, share: float) -> np.ndarray:
    """The positions, in bins from the start of `power`, between which the middle `share` of it lies."""
    total = np.zeros(len(power) + 1)
    power.cumsum(out=total[1:])
    return np.interp([total[-1] * (1 - share) / 2, total[-1] * (1 + share) / 2], total, np.arange(len(total)))


def _without_side_lobes(power: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """`power` without the side lobes of square symbols, which noise and neighbours hide unevenly."""
    main = max(lobes(smooth), key=lambda lobe: power[lobe].sum())
    rest = power.copy()
    rest[main] = 0
    # The first side lobe is 13 dB down, and the main lobe a dome, unlike a tone of FSK.
    dome = smooth[main].max() < 4 * smooth[main].mean()
    faint = smooth[rest > 0].max(initial=0) < smooth[main].max() / 8
    return power - rest if dome and faint and rest.sum() < 0.15 * power.sum() else power


def _carrier(lines: np.ndarray, sidebands: np.ndarray) -> float | None:
    """The position in bins of a line that has as much power on one side as on the other, if there is one."""
    peak = int(lines.argmax())
    near = np.arange(max(peak - _LINE_BINS // 2, 0), min(peak + _LINE_BINS // 2 + 1, len(lines)))
    power = lines + sidebands
    below, above = power[: near[0]].sum(), power[near[-1] + 1 :].sum()
    if lines[near].sum() < 0.2 * power.sum() or not below / 1.5 < above < 1.5 * below:
        return None
    return float(np.average(near, weights=lines[near]))


def _centred(band: Band, spectrum: np.ndarray, frequencies: np.ndarray) -> Band:
    """A wide band, moved onto its carrier if it has one, or onto 0 Hz if it has neither that nor edges."""
    turn = np.sum(spectrum * np.exp(2j * np.pi * frequencies)) / spectrum.sum()
    centre = float(np.angle(turn)) / (2 * np.pi)
    if abs(turn) > 0.3 and abs(wrap(centre - band.centre)) > band.width / 4:
        return Band.around(centre, 1)
    return Band.around(centre if abs(turn) > 0.05 else 0, band.width) if band.width > 0.9 else band


def _pedestal(spectrum: np.ndarray, frames: int, signal: Signal) -> float:
    """The factor by which splatter or overload lifts the whole floor while a narrow signal is on."""
    if signal.band.width > 0.25:
        return 1
    ratio = spectrum / at_bins(signal.noise, np.arange(len(spectrum)), len(spectrum))
    lift = max(quantile(ratio, 0.3) / noise_ceiling(frames, -0.5), 1)
    return lift if lift - 1 < 0.15 * (ratio.mean() - 1) else 1  # more is the spectrum of short pulses


def _measure_at(samples: Samples, signal: Signal, size: int) -> Signal:
    budget = max(int(_BUDGET / max(signal.duty, 1 / 16)), 6 * size)
    spectrum, frames = mean_spectrum(samples, signal.start, signal.stop, size, budget)
    search = Band.around(signal.search.centre, min(signal.search.width + 4 / size, 1))
    bins = search.bins(size)
    noise, spurs = (at_bins(part, bins, size) for part in (signal.noise, signal.spurs))
    noise = noise * _pedestal(spectrum, frames, signal)
    spectrum = spectrum[bins]

    beneath = opening(spectrum, _LINE_BINS)
    is_line = spectrum > beneath * 3 * noise_ceiling(frames, 3)
    is_line = ndimage.maximum_filter1d(is_line, 3) & (spectrum > noise * noise_ceiling(frames, 4))
    lines = np.where(is_line, spectrum - np.maximum(beneath, noise), 0).clip(0)
    rest = spectrum - lines
    if lines[spurs > 0].sum() < 2 * spurs.sum():  # those lines are the receiver's
        lines[spurs > 0] = 0
        spectrum = rest + lines

    width = odd(clamp(100 / frames, 3, max(signal.band.width * size / 8, 3)))
    smooth = ndimage.uniform_filter1d(rest, width)
    visible = smooth > noise * max(noise_ceiling(max(frames * width / 2.6, 1), 3.5), 1.15)
    sidebands = np.where(visible, rest - noise, 0).clip(0)
    if sidebands.any():
        # The peak is that of the main lobe as a whole, not of a cusp where FM speech rests.
        low, high = _edges(sidebands, 0.9)
        lobe = odd((high - low) / 2)
        sidebands *= (
            smooth - noise > _SKIRT * ndimage.uniform_filter1d(sidebands, lobe, mode="constant").max()
        )

    # Lines count for no more than the sidebands do, or a carrier would hold the 99% alone.
    share = sidebands.sum() / lines.sum() if lines.sum() > sidebands.sum() else 1
    shaped = sidebands + lines * share if share > 2e-3 else lines
    if not shaped.any():
        return replace(signal, power=max(float((spectrum - noise).sum()) / size, 0))
    in_lines = float(lines.sum() / (lines + sidebands).sum())
    if in_lines < 0.1:
        shaped = _without_side_lobes(shaped, np.maximum(smooth, noise))
    low, high = _edges(shaped, OCCUPIED)
    line = _carrier(lines, sidebands)
    carrier = None if line is None else (bins[0] + line) / size
    band = Band.around((bins[0] + (low + high - 1) / 2) / size, float(high - low) / size)
    if band.width > 0.6:
        band, carrier = _centred(band, spectrum, bins / size), None
    power = float((spectrum - noise)[int(low) : int(np.ceil(high))].sum()) / size
    bare = bool(high - low < 1.5 * _LINE_BINS and in_lines > 0.8)
    excess = ndimage.uniform_filter1d(spectrum - noise, 3).clip(0)
    peaked = in_lines > 0.3 or bool(excess.max() * (high - low) > 5 * excess.sum())
    return replace(
        signal, band=band, power=max(power, 0), bare=bare, in_lines=in_lines, peaked=peaked, carrier=carrier
    )
