"""Whether what two bands hold comes from one transmitter.

Two transmitters key and modulate independently, so the amplitudes in their bands do not correlate. The
parts of one do: FSK tones take turns, while sidebands and splatter rise and fall together.
"""

import numpy as np
from scipy import fft

from rfgrn.radio.detection.bands import Band, wrap
from rfgrn.radio.detection.spectra import power_of, sub_band
from rfgrn.radio.iq import phasor

FADE = 1 / 32  # of a span, at each end
_ORDERS = (-1, -3, 5, -7, 9, 3, 2, -2)  # the IQ image, what clipping I and Q makes, then other distortion


def correlate_bands(spectrum: np.ndarray, first: Band, second: Band, sigmas: float) -> float:
    """The correlation of the amplitudes in two bands of a `transform`, or 0 if chance could give it.

    If the whole bands show none, their halves are tried, which tells an FSK signal's copy by its tones.
    """
    first, second = _apart(first, second)
    counts = [len(band.bins(len(spectrum))) for band in (first, second)]
    if max(counts) < 16:
        return 0
    length = fft.next_fast_len(int(1.3 * max(counts)), real=True)
    parts = [
        part
        for band in (first, second)
        for part in (band, Band(band.low, band.centre), Band(band.centre, band.high))
    ]
    inner = fft.prev_fast_len(int(length * (1 - 3 * FADE)), real=True)
    amplitudes = np.abs([sub_band(spectrum, part, length)[(length - inner) // 2 :][:inner] for part in parts])
    changes = fft.rfft(amplitudes)[:, 1 : max(min(counts) // 2, 8)]
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-20
    correlation = (changes[:3] @ changes[3:].conj().T).real
    # Bartlett's variance of a correlation between independent series, from their spectra.
    deviation = np.sqrt(power_of(changes[:3]) @ power_of(changes[3:]).T / 2)
    clear = np.abs(correlation) > np.maximum(sigmas * deviation, 0.25)
    return float(correlation[0, 0] if clear[0, 0] else np.abs(correlation).max(where=clear, initial=0) / 2)


def _apart(first: Band, second: Band) -> tuple[Band, Band]:
    """Two bands without what they share, which would correlate whatever it held."""
    cut = max(-first.gap(second), 0) / 2
    way = np.sign(wrap(second.centre - first.centre))
    return (
        Band.around(first.centre - way * cut / 2, first.width - cut),
        Band.around(second.centre + way * cut / 2, second.width - cut),
    )


def harmonic_orders(source: Band, band: Band) -> list[int]:
    """The orders k for which a receiver's copy of `source`, at k times its frequency, would hold `band`."""
    return [
        order
        for order in _ORDERS
        if abs(wrap(band.centre - order * source.centre))
        < min(abs(order) * source.width, 0.4) / 2 + band.width / 4
    ]


def is_harmonic(spectrum: np.ndarray, source: Band, band: Band, order: int) -> bool:
    """Whether the phase in `band` of a `transform` follows `order` times the phase in `source`."""
    size = len(spectrum)
    inside, bins = source.bins(size), band.bins(size)
    length = fft.next_fast_len(min(abs(order) * len(inside) + len(bins), size), real=True)
    iq = sub_band(spectrum, source, length)
    copy = fft.fft(np.abs(iq) * phasor(order * np.angle(iq)))
    middle = order * (len(inside) // 2)
    shifted = (bins - order * inside[0] - middle + size // 2) % size - size // 2 + middle
    total = float(power_of(copy).sum())
    copy, found = copy[shifted % length], spectrum[bins]
    match = abs(np.vdot(copy, found)) ** 2
    chance = float(power_of(copy) @ power_of(found))
    whole = float(power_of(copy).sum() * power_of(found).sum())
    # One bin matches anything, so a line is a copy only if the copy has a line there too.
    is_line = match > 0.8 * whole and power_of(copy).sum() > 0.02 * total
    return bool(is_line or match > max(0.1 * whole, 12 * chance))


def are_locked(spectrum: np.ndarray, lines: list[float]) -> bool:
    """Whether three evenly spaced `lines` of a `transform`, in order, come from one modulated carrier.

    Under AM or FM by a tone, the outer two times the conjugate square of the middle one is real and
    constant, however the carrier drifts. The product of three oscillators has any phase, and turns.
    """
    width = 32 / len(spectrum)
    centres = np.rint(np.array(lines) * len(spectrum))
    low, mid, high = (
        sub_band(spectrum, Band.around(centre / len(spectrum), width), 128).astype(complex)
        for centre in centres
    )
    slip = (centres[0] + centres[2] - 2 * centres[1] + 8) % len(spectrum) - 8  # bins, from rounding
    product = low * high * mid.conj() ** 2 * phasor(2 * np.pi * slip * np.arange(128) / 128)
    return bool(abs(product.sum().real) > 0.9 * np.abs(product).sum())
