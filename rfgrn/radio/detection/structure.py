"""Telling a modulated signal from Gaussian noise with the same spectrum.

Each test asks for significance, which bounds false alarms on ideal noise, and for a least effect, because
a real receiver's noise is never quite ideal.
"""

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.detection.bands import Band, odd, runs
from rfgrn.radio.detection.spectra import frame_powers, power_of, read, transform
from rfgrn.radio.samples import Samples

FEWEST_LOOKS = 400  # duration times bandwidth that QAM needs to show its structure
_LINE = 30.0  # noise exceeds this multiple of its mean in one bin of e^30 = 10^13
_LEAST_BINS = 96
_IMPULSIVE = 4.0  # E|x|⁴ of mains and switching interference, which repeats too
_LONGEST_SYMBOL = 8192  # subcarriers


def has_structure(samples: Samples, start: int, stop: int, band: Band, *, flat: bool = True) -> bool:
    """Whether a band holds more than noise, apart from lines.

    If the band is taken for `flat`, narrow signals that stand on it are left out too.
    """
    length = fft.prev_fast_len(stop - start, real=True)
    spectrum = transform(samples, start, start + length, length // 100)[0][band.bins(length)]
    if len(spectrum) < _LEAST_BINS:
        return False
    power = power_of(spectrum) + np.float32(1e-30)
    smooth = ndimage.uniform_filter1d(power.astype(float), odd(max(len(power) / 256, 25)))
    kept = ~ndimage.maximum_filter1d(power > 12 * smooth, 5)
    if flat:
        step = max(len(power) // 512, 1)
        beneath = ndimage.grey_opening(smooth[::step], odd(len(power) / step / 2.5), mode="nearest")
        raised = ndimage.maximum_filter1d(smooth[::step] > 4 * beneath, odd(len(power) / step / 128))
        kept &= ~np.repeat(raised, step)[: len(kept)]
    if np.count_nonzero(kept & (power > 1e-25)) < _LEAST_BINS:
        return False
    spectrum = np.where(kept, spectrum, 0) / np.sqrt(power_of(spectrum[kept]).sum())
    looks = 2 / float(np.square(power_of(spectrum)).sum())
    iq = fft.ifft(spectrum, fft.next_fast_len(2 * len(spectrum), real=True), norm="forward")
    kurtosis = float(np.square(power_of(iq)).mean())
    return (
        (_has_even_envelope(kurtosis, looks) and not _is_distorted(samples, start, stop))
        or (looks > _LEAST_BINS / 2 and _square_has_line(iq))
        or (flat and kurtosis < _IMPULSIVE and _repeats(power, kept))
        or (flat and _sweeps(iq))
    )


def has_mirrored_sidebands(samples: Samples, start: int, stop: int, band: Band) -> bool:
    """Whether a band around 0 Hz holds AM, once its carrier is taken out."""
    spectrum = transform(samples, start, stop, (stop - start) // 2)[0]
    away = np.arange(4, int(band.high * len(spectrum)))
    upper, lower = spectrum[away], spectrum[-away]
    return bool(abs(upper @ lower) > 0.3 * np.linalg.norm(upper) * np.linalg.norm(lower))


def pause_power(samples: Samples, start: int, stop: int, band: Band, density: float) -> float:
    """The power left when a band drops far under its `density` again and again, as between packets.

    It is infinite if the band does not.
    """
    iq, peak = read(samples, start, stop)
    length = int(32 / band.width)
    pieces = iq[: len(iq) // length * length].reshape(-1, length) * np.float32(1 / peak)
    levels = np.vecdot(pieces, pieces).real.astype(float) * (peak**2 / length)
    paused = (levels > 0) & (levels < density * band.width / 20)
    return float(np.quantile(levels[paused], 0.25)) if len(runs(paused)) >= 3 else np.inf


def _has_even_envelope(kurtosis: float, looks: float) -> bool:
    """PSK, QAM, FSK and FM: E|x|⁴ is under the 2 of noise, whose estimate deviates by 1.6 / √looks."""
    return 2 - kurtosis > max(0.08, 7 / looks**0.5)


def _is_distorted(samples: Samples, start: int, stop: int) -> bool:
    """Whether clipping or a converter's few steps would even out the envelope of noise too."""
    parts = read(samples, start, min(start + 2048, stop))[0].view(np.float32)
    return len(np.unique(parts)) <= 12 or railed_share(samples, start, stop) > 0.01


def railed_share(samples: Samples, start: int, stop: int) -> float:
    """The share of values at the ends of their range."""
    parts = read(samples, start, stop)[0].view(np.float32)
    return (np.count_nonzero((parts == parts.max()) | (parts == parts.min())) - 2) / len(parts)


def _peaks(power: np.ndarray, width: int) -> np.ndarray:
    """Which values stand clear of the `width` around them."""
    width = odd(min(len(power) / 2, width))
    wide, near = (ndimage.uniform_filter1d(power.astype(float), size) * size for size in (width, 5))
    # The tail of the F distribution, since the level around is itself an estimate.
    return power > (wide - near) * np.expm1(_LINE / (width - 5))


def _square_has_line(iq: np.ndarray) -> bool:
    """AM, OOK, PAM and BPSK: the square has a line, stronger than IQ imbalance gives to noise."""
    power = power_of(fft.fft(iq * iq, norm="forward"))
    strong = power > 0.25**2
    return bool(strong.any() and _peaks(power, 513)[strong].any())


def _repeats(power: np.ndarray, kept: np.ndarray) -> bool:
    """A cyclic prefix: the whitened signal correlates with itself at one long lag."""
    width = odd(max(len(power) / 24, 25))
    level, share = (ndimage.uniform_filter1d(part.astype(float), width) for part in (power * kept, kept))
    ripple = np.where(kept, power * share / np.maximum(level, 1e-30) - 1, 0).astype(np.float32)
    halves = (np.arange(len(ripple)) < len(ripple) // 2) == np.array([[True], [False]])
    size = fft.next_fast_len(2 * len(ripple), real=True)
    parts = fft.rfft(ripple * halves, size) / np.float32(kept.sum())
    whole = power_of(parts.sum(0))
    lags = 48 + np.flatnonzero(_peaks(whole[48 : 2 * _LONGEST_SYMBOL], 129))
    # A comb of spurs repeats too, but at twice the lag as well, and seldom all over the band.
    twice = ndimage.maximum_filter1d(whole, 3)[np.minimum(2 * lags, len(whole) - 1)]
    even = power_of(parts[:, lags]).min(0) > whole[lags] / 16
    return bool(np.any(even & (whole[lags] > np.maximum(2 * twice, 0.03**2))))


def _sweeps(iq: np.ndarray) -> bool:
    """Wide FM, chirps and speech: most sub-bands' shares of the power vary more than they do in noise."""
    power = frame_powers(iq, 1, 32, 2)[:, 1:16] + 1e-12
    power /= power.mean(0)
    power /= power.mean(1, keepdims=True)
    return float(np.median(power.var(0))) > 0.6 + 6 / len(power) ** 0.5
