"""Tests of a band against Gaussian noise, for signals that a waterfall cannot tell from a raised floor."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from rfgrn.radio.detection.spectra import power_of, sub_band

_FEWEST_BINS = 48
_SHORTEST_LAG = 12  # in 1 / bandwidth; a filter's ripple and slope correlate nearer samples
_INNER = 0.9  # of the band, which leaves out a filter's edges
_LINE = 8  # times the median bin; a stronger one is a spur or a carrier


class Structure(NamedTuple):
    """How a band differs from Gaussian noise, which gives zeros but for the last.

    Attributes
    ----------
    kurtosis : float
        E|x|⁴ / (E|x|²)² - 2: under zero for an even envelope, and over it for pulses.
    amplitude : float
        E|x| / rms, less Rayleigh's √π / 2.
    repetition, rhythm : float
        The highest peak of the autocorrelation, which a cyclic prefix gives, and of the envelope's
        spectrum, which a symbol rate gives. Each is the -log of the chance that noise peaks as high.
    looks : float
        The independent samples that were tested.
    """

    kurtosis: float = 0.0
    amplitude: float = 0.0
    repetition: float = 0.0
    rhythm: float = 0.0
    looks: float = 1.0

    @property
    def surprise(self) -> float:
        """The -log of the chance that noise departs as far.

        Its kurtosis has the variance 4 / `looks`. A high one is no evidence, since static and steps of the
        gain give that too.
        """
        return max(min(self.kurtosis, 0) ** 2 * self.looks / 8, self.repetition, self.rhythm)

    @property
    def is_featureless(self) -> bool:
        """Whether it shows no repetition, rhythm or even envelope, like 99 in 100 stretches of noise."""
        return not (self.repetition or self.rhythm) and self.kurtosis > -6 / self.looks**0.5


def structure_of(iq: np.ndarray, offset: float, bandwidth: float) -> Structure:
    """That of one band of `iq`, without its spectral lines."""
    inside = sub_band(iq, offset, _INNER * bandwidth if bandwidth < 1 else 1)
    power = power_of(inside)
    if len(inside) < _FEWEST_BINS or not (usual := np.partition(power, len(power) // 2)[len(power) // 2]):
        return Structure()
    clipped = np.minimum(power / usual, _LINE)
    envelope = power_of(
        fft.ifft(
            inside * np.sqrt(clipped / (power + usual * 1e-9)),
            fft.next_fast_len(3 * len(inside) // 2, real=True),
        )
    )
    envelope /= envelope.mean()
    taper = np.sin(np.linspace(0, np.pi, len(clipped), dtype=np.float32))
    return Structure(
        float(envelope @ envelope) / len(envelope) - 2,
        float(np.sqrt(envelope).mean()) - np.pi**0.5 / 2,
        _peak((clipped - clipped.mean()) * taper, len(envelope)),
        _peak(envelope - 1, len(envelope)),
        len(inside),
    )


def _peak(values: np.ndarray, size: int) -> float:
    """The surprise in a spectrum's highest bin, if each is exponential with at most twice the mean."""
    spectrum = power_of(fft.rfft(values, size))[_SHORTEST_LAG * size // len(values) :]
    return max(float(spectrum.max() / (2 * spectrum.mean() + 1e-30) - np.log(len(spectrum))), 0.0)


def cyclic_prefix(iq: np.ndarray) -> float:
    """The surprise that the strongest repetition in `iq` comes and goes with a period, unlike an echo."""
    spectrum = power_of(fft.fft(iq - iq.mean()))
    spectrum = np.minimum(spectrum, _LINE * spectrum.mean())
    lag = _SHORTEST_LAG + int(abs(fft.rfft(spectrum)[_SHORTEST_LAG : len(iq) // 4]).argmax())
    periods = power_of(fft.fft((iq[lag:] - iq.mean()) * (iq[:-lag] - iq.mean()).conj()))
    possible = periods[int(len(periods) / (1.5 * lag)) : int(len(periods) / lag) + 2]
    usual = np.median(periods[: max(2 * len(periods) // lag, 64)]) / np.log(2)
    return float(possible.max() / (usual + 1e-30) - np.log(len(possible)))
