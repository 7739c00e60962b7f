"""Telling a modulated signal from Gaussian noise with the same spectrum.

Each test asks for significance, which bounds false alarms on ideal noise, and for a least effect, because
a real receiver's noise is never quite ideal.
"""

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.detection.bands import Band, odd
from rfgrn.radio.detection.spectra import frame_powers, power_of, read, transform
from rfgrn.radio.samples import Samples

_LINE = 30.0  # noise exceeds this multiple of its mean in one bin of e^30 = 10^13
_LEAST_BINS = 96


def has_structure(samples: Samples, start: int, stop: int, band: Band) -> bool:
    """Whether a band holds more than noise, leaving out any lines and narrow signals that stand on it."""
    length = fft.prev_fast_len(stop - start, real=True)
    spectrum = transform(samples, start, start + length)[0][band.bins(length)]
    if len(spectrum) < _LEAST_BINS:
        return False
    power = power_of(spectrum) + np.float32(1e-30)
    smooth = ndimage.uniform_filter1d(power.astype(float), odd(max(len(power) / 256, 25)))
    kept = (smooth < 3 * np.median(smooth)) & (power < 12 * smooth)
    if kept.sum() < _LEAST_BINS:
        return False
    spectrum = np.where(kept, spectrum, 0) / np.sqrt(power[kept].sum())
    looks = 1 / float(np.square(power_of(spectrum)).sum()) * 2
    iq = fft.ifft(spectrum, fft.next_fast_len(2 * len(spectrum), real=True), norm="forward")
    return (
        (_has_even_envelope(iq, looks) and not _is_railed(read(samples, start, start + length)[0]))
        or _has_symbol_clock(iq)
        or _has_mirrored_sidebands(iq)
        or _repeats(power, kept)
        or _sweeps(iq)
    )


def _has_even_envelope(iq: np.ndarray, looks: float) -> bool:
    """PSK, QAM, FSK and FM: E|x|⁴ is under the 2 of noise, whose estimate has deviation 2 / √looks."""
    return 2 - float(np.square(power_of(iq)).mean()) > max(0.08, 9 / looks**0.5)


def _is_railed(iq: np.ndarray) -> bool:
    """Whether clipping or a coarse converter has evened out the envelope, as it does that of noise too."""
    parts = iq.view(np.float32)
    return np.count_nonzero((parts == parts.max()) | (parts == parts.min())) > max(0.01 * len(parts), 8)


def _strongest_line(power: np.ndarray) -> float:
    """The power of the strongest bin that stands clear of those around it, or 0."""
    width = odd(min(len(power) / 2, 257))
    around = (ndimage.uniform_filter1d(power.astype(float), width) * width - power) / (width - 1)
    # The F distribution's tail, since the level around is itself an estimate.
    return float(power.max(where=power > around * width * np.expm1(_LINE / width), initial=0))


def _has_symbol_clock(iq: np.ndarray) -> bool:
    """Shaped pulses: the envelope has a line at the symbol rate. Slow lines are hum or gain control."""
    power = power_of(fft.rfft(power_of(iq), norm="forward"))
    return _strongest_line(power[len(power) // 16 :]) > 0.015**2


def _has_mirrored_sidebands(iq: np.ndarray) -> bool:
    """AM, OOK, PAM and BPSK: the square has a line, stronger than IQ imbalance gives to noise."""
    return _strongest_line(power_of(fft.fftshift(fft.fft(iq * iq, norm="forward")))) > 0.25**2


def _repeats(power: np.ndarray, kept: np.ndarray) -> bool:
    """A cyclic prefix or a repeated sequence: the whitened signal correlates with itself at a long lag."""
    width = odd(max(len(power) / 24, 25))
    level, share = (ndimage.uniform_filter1d(part.astype(float), width) for part in (power * kept, kept))
    ripple = np.where(kept, power * share / np.maximum(level, 1e-30) - 1, 0).astype(np.float32)
    size = fft.next_fast_len(2 * len(ripple), real=True)
    correlation = power_of(fft.rfft(ripple, size))[size * 24 // len(ripple) :] / kept.sum() ** 2
    return float(correlation.max()) > max(0.03**2, _LINE * float(correlation.mean()))


def _sweeps(iq: np.ndarray) -> bool:
    """Wide FM, chirps and speech: most sub-bands' shares of the power vary more than they do in noise."""
    power = frame_powers(iq, 1, 32, 2)[:, 1:16] + 1e-12
    power /= power.mean(0)
    power /= power.mean(1, keepdims=True)
    return float(np.median(power.var(0))) > 0.6 + 6 / len(power) ** 0.5
