"""One symbol rate from all the frames of a transmission, where its clock stands clear of the noise."""

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from torch import Tensor

from rfgrn.radio.blind.clocks import FASTEST, SLOWEST, frequency_beats, linear_beats
from rfgrn.radio.blind.lines import prominence, real_spectrum, refined
from rfgrn.radio.blind.series import TINY, Series, delayed, power_of, without_mean

_MOST_HARMONICS = 24
_HARMONIC_SHARE = 0.15  # of a harmonic's power, which each one below it must have


def linear_rate(series: Series) -> float | None:
    """Symbols a sample of PSK, QAM or PAM."""
    return _rate(linear_beats(series))


def frequency_rate(series: Series) -> float | None:
    """Symbols a sample of FSK."""
    return _rate(frequency_beats(series), fastest=1 / 3)  # above that lie the aliases of its harmonics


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


def _rate(beats: Tensor, fastest: float = FASTEST) -> float | None:
    n, _, length = beats.shape
    spectra = real_spectrum(beats)
    heights = prominence(spectra).mean(0)
    heights[:, : round(SLOWEST * length)] = heights[:, round(fastest * length) :] = 0
    best, peak = divmod(int(heights.argmax()), heights.shape[1])
    if heights[best, peak] < _threshold(n):
        return None
    peak = _fundamental((spectra[:, best].sum(0) * (heights[best] > _threshold(n) / 2)).numpy(), peak)
    cycles, lines = refined(beats[:, best], torch.full((n, 1), peak))
    return cycles[power_of(lines).argmax()].item()


def _fundamental(lines: np.ndarray, peak: int) -> int:
    """The lowest bin that `peak` is a harmonic of. Sharp edges make all harmonics about as strong."""
    strong = maximum_filter1d(lines, 3) >= _HARMONIC_SHARE * lines[peak]
    for harmonic in range(min(_MOST_HARMONICS, peak // 2), 1, -1):
        below = np.rint(np.arange(1, harmonic) * (peak / harmonic)).astype(int)
        if strong[below].all():
            return int(below[0] - 1 + lines[below[0] - 1 : below[0] + 2].argmax())
    return peak


def _threshold(n_frames: int) -> float:
    """The mean of `n_frames` exponential bins passes this in one of a few thousand bins very rarely."""
    return 1 + 4.5 / n_frames**0.5 + 8 / n_frames
