"""Telling a transmitter's carrier from a receiver's own line, by what surrounds it."""

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.detection.bands import Band
from rfgrn.radio.detection.spectra import power_of, read, sub_band, transform
from rfgrn.radio.iq import phasor
from rfgrn.radio.samples import Samples

_WANDER = 2.5e-4  # cycles a sample; nearer to 0 Hz than this lie the spike's own drift and mains hum


def has_sidebands_at_zero(samples: Samples, start: int, stop: int) -> bool:
    """Whether the line at 0 Hz has sidebands that are locked to it.

    For AM, X[k] X[-k] has the phase of X[0]² at every k, and for weak FM the opposite one. For noise,
    n such terms sum to √n of one.
    """
    iq, peak = read(samples, start, stop)
    iq = iq * np.float32(1 / peak)
    carrier = iq.mean(dtype=complex)
    spectrum, unit = transform(iq - np.complex64(carrier), 0, len(iq), len(iq) // 16)  # faded, or drift leaks
    spectrum = spectrum * unit**0.5
    away = np.arange(max(int(_WANDER * len(spectrum)), 4), len(spectrum) // 2)
    if not len(away) or not carrier:
        return False
    upper, lower = spectrum[away] / carrier, spectrum[-away] / carrier
    return _is_sound(upper * lower, away[0]) or _is_tone(upper, lower)


def _is_sound(products: np.ndarray, first: int) -> bool:
    for reach in (7, 31, 127, 511):
        near = products[: reach * first]
        # Phases alone, which a few strong lines cannot sway, and then the sidebands' power.
        turn = np.exp(1j * np.angle(near)).sum()
        clear = turn.real > max(5.5 * (len(near) / 2) ** 0.5, 0.2 * len(near), 3 * abs(turn.imag))
        if clear and 1e-4 < near.sum().real < 0.25:
            return True
    return False


def _is_tone(upper: np.ndarray, lower: np.ndarray) -> bool:
    """One pair of equal lines, for a depth of 10 to 100%, or an index of up to 1.5."""
    products = upper * lower
    best = int(np.argmax(np.abs(products)))
    lobe = slice(max(best - 1, 0), best + 2)
    product, power = products[lobe].sum(), (power_of(upper[lobe]) + power_of(lower[lobe])).sum() / 2
    clear = best > 1 and power > max(100 * np.median(np.abs(products[: 4 * best + 64])), 0.0025)
    return bool(clear and abs(product.real) > 0.98 * power and -1.2 < product.real < 0.27)


def is_transmitter(samples: Samples, start: int, stop: int, band: Band, noise_power: float) -> bool:
    """Whether a narrow band holds AM or slow data, and not just a steady line over `noise_power`.

    AM has more power along its carrier than across it, where noise has as much in each direction. Data
    has most of its power outside any one line.
    """
    spectrum, unit = transform(samples, start, stop, 0)
    length = max(round(band.width * len(spectrum)), 16)
    iq = sub_band(spectrum, band, length)
    fine = fft.fft(iq, 8 * length)
    iq = iq * phasor(-2 * np.pi * (np.argmax(np.abs(fine)) / len(fine) * np.arange(length) % 1))
    carrier = ndimage.uniform_filter1d(iq, length // 16)
    rest = (iq - carrier) * np.exp(-1j * np.angle(carrier))
    is_am = np.log((rest.real.var() + 1e-30) / (rest.imag.var() + 1e-30)) > 12 / (0.8 * length) ** 0.5
    return bool(is_am or rest.var() - noise_power / unit > 1.5 * power_of(carrier).mean())
