"""Adding noise to tuned frames, as if they had been received weaker."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import Rows, row_numbers
from rfgrn.radio.dsp import median
from rfgrn.radio.tuning import OVERSAMPLING, PASSBAND, passband

PASSED = PASSBAND / OVERSAMPLING  # the tuner's passband, in cycles a sample
_NOISE_BANDWIDTH = 0.975 * PASSBAND  # in signal bandwidths, less the tuner's soft edges
_SMOOTHING = 4  # samples
_ON = 0.3  # of the power-weighted mean power
_GUARD = (0.55 / OVERSAMPLING, 0.45 * PASSED)  # outside the signal's band, inside the flat passband
_LEAST_SNR = 0.01


def own_samples(frame: np.ndarray) -> np.ndarray:
    """A frame of shape (2, length) as a complex64 vector, without its padding."""
    return np.trim_zeros(frame[0] + 1j * frame[1], "b").astype(np.complex64)


def padded(iq: np.ndarray, length: int) -> np.ndarray:
    """The inverse of `own_samples`."""
    frame = np.zeros((2, length), np.float32)
    frame[:, : len(iq)] = iq.real, iq.imag
    return frame


def white_noise(count: int, rng: np.random.Generator) -> np.ndarray:
    """Complex noise with unit power in a tuned signal's band."""
    return rng.standard_normal(2 * count, np.float32).view(np.complex64) * np.float32(OVERSAMPLING / 2) ** 0.5


def passed(noise: np.ndarray) -> np.ndarray:
    """What the tuner lets through of white noise."""
    return fft.ifft(fft.fft(noise) * passband(len(noise), PASSED))


def signal_and_noise(iq: np.ndarray, snr_db: float) -> tuple[float, float]:
    """The power of a tuned signal while it is on, and of the noise in its band, given their ratio."""
    power = np.square(np.abs(iq), dtype=float)
    envelope = np.convolve(power, np.ones(_SMOOTHING) / _SMOOTHING, "same")
    received = median(envelope[envelope >= _ON * (envelope @ envelope) / envelope.sum()])
    noise = received / (10 ** (snr_db / 10) + _NOISE_BANDWIDTH)
    return noise * 10 ** (snr_db / 10), noise


def added_noise(signal: float, noise: float, snr_db: float) -> float:
    """The in-band noise power that takes a `signal_and_noise` down to `snr_db`."""
    return max(signal * 10 ** (-snr_db / 10) - noise, 0.0)


def own_snr_db(data: Dataset) -> np.ndarray:
    """Each tuned frame's in-band SNR: as the data gives it, or else as its spectrum shows."""
    given = data.snr_db if data.own_snr_db is None else data.own_snr_db
    if given is not None:
        return given
    return np.array([_shown_snr_db(own_samples(data.x[row : row + 1][0])) for row in range(len(data))])


def _shown_snr_db(iq: np.ndarray) -> float:
    """A lower bound, since it takes the signal's skirts for noise."""
    size = max(len(iq), 256)
    spectrum = np.square(np.abs(np.fft.fft(iq * np.hanning(len(iq) + 2)[1:-1], size)))
    distance = np.abs(np.fft.fftfreq(size))
    floor = spectrum[(_GUARD[0] < distance) & (distance < _GUARD[1])].mean()
    ratio = spectrum[distance < 0.5 / OVERSAMPLING].mean() / max(floor, 1e-10 * spectrum.mean())
    return 10 * np.log10(max(ratio - 1, _LEAST_SNR))


@dataclass(frozen=True, eq=False)
class Weakened:
    """Row `rows[k]` of `source` at `snr_db[k]`, made when it is read and the same every time."""

    source: Rows
    own_snr_db: np.ndarray  # of each row of `source`
    rows: np.ndarray
    snr_db: np.ndarray
    seed: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.source.shape[1:])

    def __getitem__(self, rows: np.ndarray | slice, /) -> np.ndarray:
        numbers = row_numbers(rows, len(self.rows))
        frames = np.array(self.source[self.rows[numbers]])
        for frame, number in zip(frames, numbers, strict=True):
            iq, rng = own_samples(frame), np.random.default_rng([self.seed, number])
            power = added_noise(
                *signal_and_noise(iq, self.own_snr_db[self.rows[number]]), self.snr_db[number]
            )
            frame += padded(power**0.5 * passed(white_noise(len(iq), rng)), frame.shape[1])
        return frames
