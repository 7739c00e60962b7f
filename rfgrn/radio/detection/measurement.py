"""The occupied band and the power of one transmission."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from rfgrn.radio.box import Box
from rfgrn.radio.detection.bands import Band, odd, wrap
from rfgrn.radio.detection.spectra import mean_spectrum, noise_ceiling
from rfgrn.radio.samples import Samples

MAX_SNR_DB = 80.0
OCCUPIED = 0.99
_SKIRT = 10**-2.6  # of the peak without lines; weaker skirts are left out
_BINS = 96  # across the band, at least, where the signal is long enough
_LINE_BINS = 7  # the window's main lobe
_LARGEST_FFT = 1 << 18
_BUDGET = 1 << 17  # samples read for one spectrum, unless its frames need more
_FEWEST_CYCLES = 100.0  # duration times bandwidth
_CARRIER_BAND = 0.02  # a bare carrier has no bandwidth, so its SNR is over the noise in this much


@dataclass(frozen=True)
class Signal:
    """A transmission on its way to becoming a `Box`.

    Attributes
    ----------
    search, band : Band
        Where its power is looked for, and where it lies.
    noise : ndarray of shape (n_bins,)
        The floor across the whole band, in FFT order.
    duty : float
        The share of the time that it is on.
    power : float
        Its mean power from `start` to `stop`, once measured.
    bare : bool
        Whether it is one spectral line with no sidebands to speak of.
    """

    start: int
    stop: int
    search: Band
    band: Band
    noise: np.ndarray
    duty: float = 1.0
    power: float = 0.0
    bare: bool = False

    @property
    def duration(self) -> int:
        return self.stop - self.start

    def box(self) -> Box:
        width = max(self.band.width, min(_FEWEST_CYCLES / self.duration, 1))
        density = float(self.noise[self.band.bins(len(self.noise))].mean())
        snr = self.power / self.duty / (density * (max(width, _CARRIER_BAND) if self.bare else width))
        snr_db = float(np.clip(10 * np.log10(snr + 1e-30), -MAX_SNR_DB, MAX_SNR_DB))
        return Box(int(self.start), int(self.stop), float(wrap(self.band.centre)), float(width), snr_db)


def measure(samples: Samples, signal: Signal) -> Signal:
    """`signal` with its band and power, from spectra that zoom in until the band is well resolved."""
    largest = min(max(signal.duration // 3, min(signal.duration, 32)), _LARGEST_FFT)
    size = 0
    while True:
        wanted = 2 ** int(min(np.log2(2 * _BINS / signal.band.width), np.log2(largest)))
        if wanted <= size:
            return signal
        size = wanted
        signal = _measure_at(samples, signal, size)


def _measure_at(samples: Samples, signal: Signal, size: int) -> Signal:
    spectrum, frames = mean_spectrum(samples, signal.start, signal.stop, size, max(_BUDGET, 6 * size))
    search = Band.around(signal.search.centre, min(signal.search.width + 4 / size, 1))
    bins = search.bins(size)
    coarse = len(signal.noise)
    noise = signal.noise[np.rint(bins * (coarse / size)).astype(int) % coarse]
    spectrum = spectrum[bins]

    beneath = ndimage.grey_opening(spectrum, _LINE_BINS, mode="nearest")
    is_line = spectrum > beneath * 3 * noise_ceiling(frames, 3)
    is_line = ndimage.maximum_filter1d(is_line, 3) & (spectrum > noise * noise_ceiling(frames, 4))
    lines = np.where(is_line, spectrum - np.maximum(beneath, noise), 0).clip(0)
    rest = spectrum - lines

    width = odd(np.clip(100 / frames, 3, max(signal.band.width * size / 8, 3)))
    smooth = ndimage.uniform_filter1d(rest, width)
    visible = smooth > noise * max(noise_ceiling(max(frames * width / 2.6, 1), 3.5), 1.15)
    visible &= smooth - noise > _SKIRT * (smooth - noise).max()
    sidebands = np.where(visible, rest - noise, 0).clip(0)

    # Lines count for no more than the sidebands do, or a carrier would hold the 99% alone.
    share = sidebands.sum() / max(lines.sum(), 1e-300)
    shaped = sidebands + lines * min(share, 1) if share > 2e-3 else lines
    if not shaped.any():
        return replace(signal, power=max(float((spectrum - noise).sum()) / size, 0))
    total = np.append(0, np.cumsum(shaped)) / shaped.sum()
    low, high = np.interp([(1 - OCCUPIED) / 2, (1 + OCCUPIED) / 2], total, np.arange(len(total)))
    band = Band.around((bins[0] + (low + high - 1) / 2) / size, float(high - low) / size)
    power = float((spectrum - noise)[int(low) : int(np.ceil(high))].sum()) / size
    return replace(signal, band=band, power=max(power, 0), bare=bool(high - low < 1.5 * _LINE_BINS))
