"""Telling a modulated signal from Gaussian noise with the same spectrum.

Each test asks for significance, which bounds false alarms on ideal noise, and for a least effect, because
a real receiver's noise is never quite ideal.
"""

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.detection.bands import Band, odd, opening, runs
from rfgrn.radio.detection.spectra import frame_powers, power_of, read, sub_band, transform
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
        beneath = opening(smooth[::step], odd(len(power) / step / 2.5))
        raised = ndimage.maximum_filter1d(smooth[::step] > 4 * beneath, odd(len(power) / step / 128))
        kept &= ~np.repeat(raised, step)[: len(kept)]
    if np.count_nonzero(kept & (power > 1e-25)) < _LEAST_BINS:
        return False
    spectrum = np.where(kept, spectrum, 0) / np.sqrt(power_of(spectrum[kept]).sum())
    looks = 2 / float(np.square(power_of(spectrum)).sum())
    iq = fft.ifft(spectrum, fft.next_fast_len(2 * len(spectrum), real=True), norm="forward")
    kurtosis = float(np.square(power_of(iq)).mean())
    return (
        (_has_even_envelope(kurtosis, looks) and not _is_distorted(samples, start, stop, kurtosis))
        or (looks > _LEAST_BINS / 2 and _square_has_line(iq))
        or (flat and kurtosis < _IMPULSIVE and _has_cyclic_prefix(iq, power, kept, kurtosis))
        or (flat and _sweeps(iq))
    )


def has_constant_envelope(samples: Samples, start: int, stop: int, band: Band) -> bool:
    """Whether a band's signal, lines and all, moves round a circle, as FM does and noise and hum do not."""
    spectrum = transform(samples, start, stop, 0)[0]
    bins = band.bins(len(spectrum))
    radius = np.abs(sub_band(spectrum, band, fft.next_fast_len(len(bins) + 8)))
    moving = np.square(radius).mean() - (0 in bins) * abs(spectrum[0]) ** 2
    return bool(moving > max(8 * radius.var(), 0.1 * radius.mean() ** 2))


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


def _is_distorted(samples: Samples, start: int, stop: int, kurtosis: float) -> bool:
    """Whether a converter's few steps, or its clipping, could even out the envelope of noise as much."""
    parts = read(samples, start, min(start + 2048, stop))[0].view(np.float32)
    return len(np.unique(parts)) <= 12 or 2 - kurtosis < min(2 * railed_share(samples, start, stop) ** 0.5, 1)


def railed_share(samples: Samples, start: int, stop: int) -> float:
    """The share of values at the ends of their range."""
    parts = read(samples, start, stop)[0].view(np.float32)
    return np.count_nonzero((parts == parts.max()) | (parts == parts.min())) / len(parts)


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


def _has_cyclic_prefix(iq: np.ndarray, power: np.ndarray, kept: np.ndarray, kurtosis: float) -> bool:
    """OFDM: the whitened signal correlates with itself at one long lag, in a short part of each symbol."""
    width = odd(max(len(power) / 24, 25))
    level, share = (ndimage.uniform_filter1d(part.astype(float), width) for part in (power * kept, kept))
    ripple = np.where(kept, power * share / np.maximum(level, 1e-30) - 1, 0).astype(np.float32)
    shortest = 48  # the whitening has removed the lags under this
    longest = min(2 * _LONGEST_SYMBOL, len(iq) // 6)
    if longest <= shortest:
        return False
    correlation = power_of(fft.rfft(ripple, len(iq))[shortest:longest]) / kept.sum() ** 2
    # Packets in a row each have their own symbol timing, but no interference is so Gaussian and so regular.
    if kurtosis < 2.25 and correlation[:2048].max() > max(
        0.07**2, 1.5 * _LINE * float(np.median(correlation))
    ):
        return True
    found = np.flatnonzero(correlation > max(0.03**2, 9 * float(np.median(correlation))))
    return any(
        _comes_each_symbol(iq, shortest + int(lag)) for lag in found[np.argsort(-correlation[found])[:4]]
    )


def _comes_each_symbol(iq: np.ndarray, lag: int) -> bool:
    """Whether the correlation at `lag` comes in pulses a little more than `lag` apart.

    Interference repeats too, but evenly or once in each lag.
    """
    size, harmonics = 4 * len(iq), np.arange(1, 5)[:, None]
    beat = power_of(fft.fft(iq[lag:] * iq[:-lag].conj(), size))
    rates = np.arange(int(size / (1.3 * lag)), int(size / (1.025 * lag)) + 1)
    comb = (beat[harmonics * rates] + beat[-harmonics * rates]).sum(0) / 2
    rate = rates[np.argmax(comb)]
    # Each of the eight lines is compared with its own surroundings.
    around = np.median(beat[harmonics * rate + np.arange(-128, 129)], axis=1).sum() / np.log(2)
    return bool(comb.max() > max(7.5 * around, 0.6 * beat[0]) and comb.max() < 8 * beat[0])


def _sweeps(iq: np.ndarray) -> bool:
    """Wide FM, chirps and speech: most sub-bands' shares of the power vary more than they do in noise."""
    power = frame_powers(iq, 1, 32, 2)[:, 1:16] + 1e-12
    power /= power.mean(0)
    power /= power.mean(1, keepdims=True)
    return float(np.median(power.var(0))) > 0.6 + 6 / len(power) ** 0.5
