"""One symbol rate from all the frames of a transmission, where its clock stands clear of the noise."""

import torch
from torch import Tensor

from rfgrn.radio.blind.clocks import FASTEST, SLOWEST, frequency_beats, linear_beats
from rfgrn.radio.blind.lines import prominence, real_spectrum, refined
from rfgrn.radio.blind.series import TINY, Series, delayed, power_of, without_mean

_HARMONIC_SHARE = 0.4  # a fundamental has at least this share of the strongest harmonic's power


def linear_rate(series: Series) -> float | None:
    """Symbols a sample of PSK, QAM or PAM."""
    return _rate(linear_beats(series))


def frequency_rate(series: Series) -> float | None:
    """Symbols a sample of FSK."""
    return _rate(frequency_beats(series))


def amplitude_rate(series: Series) -> float | None:
    """Symbols a sample of on-off keying: its bits or its chips, whichever its edges mark more clearly."""
    amplitude = (series.power + TINY).sqrt()
    return _rate(without_mean((amplitude - delayed(amplitude)).square(), series.valid)[:, None])


def staggered_rate(series: Series) -> float | None:
    """Symbols a sample of OQPSK, whose square has a line that far to each side of its middle."""
    length = series.iq.shape[1]
    lines = prominence(power_of(torch.fft.fft(series.iq.square())))
    side = slice(round(SLOWEST * length), length // 2)
    (above, up), (below, down) = lines[:, side].max(1), lines.flip(1)[:, side].max(1)
    clear = above.minimum(below) > _threshold(1)
    return (up + down + 2 * side.start + 1)[clear].median().item() / (2 * length) if clear.any() else None


def _rate(beats: Tensor) -> float | None:
    n, _, length = beats.shape
    spectra = real_spectrum(beats)
    first, last = round(SLOWEST * length), round(FASTEST * length)
    heights = prominence(spectra).mean(0)[:, first:last]
    best = heights.amax(1).argmax()
    power = spectra[:, best, first:last].sum(0) * (heights[best] > _threshold(n))
    if not power.any():
        return None
    lowest = int((power >= _HARMONIC_SHARE * power.max()).nonzero()[0])
    peak = first + lowest + power[lowest : lowest + max(lowest // 8, 2)].argmax()
    cycles, lines = refined(beats[:, best], peak.expand(n, 1))
    return cycles[power_of(lines).argmax()].item()


def _threshold(n_frames: int) -> float:
    """The mean of `n_frames` exponential bins passes this in one of a few thousand bins very rarely."""
    return 1 + 4.5 / n_frames**0.5 + 8 / n_frames
