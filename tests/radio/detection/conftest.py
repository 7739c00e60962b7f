"""Captures with known contents, made with NumPy alone."""

import numpy as np
import pytest


class Scene:
    """Unit-power white noise, to which signals of unit power are added at a chosen SNR."""

    def __init__(self, length, seed=0):
        self.rng = np.random.default_rng(seed)
        self.iq = self.noise(length)

    def noise(self, length):
        return self.rng.standard_normal(2 * length).view(complex) / np.sqrt(2)

    def add(self, signal, *, start=0, offset=0.0, snr_db=20.0, width=1.0):
        """`snr_db` is over the noise in `width` cycles a sample."""
        turn = np.exp(2j * np.pi * offset * np.arange(len(signal)))
        self.iq[start : start + len(signal)] += signal * turn * np.sqrt(width * 10 ** (snr_db / 10))
        return self

    def shape(self, gain):
        """Filter everything so far by the amplitude `gain(frequency)`."""
        self.iq = np.fft.ifft(np.fft.fft(self.iq) * gain(np.fft.fftfreq(len(self.iq))))
        return self

    @property
    def samples(self):
        return self.iq.astype(np.complex64)

    def qpsk(self, length, rate, rolloff=0.35):
        count = round(length * rate)
        symbols = np.fft.fft(1j ** self.rng.integers(4, size=count))
        bins = np.rint(np.fft.fftfreq(length) * length).astype(int)
        ramp = np.clip((np.abs(bins) / count - (1 - rolloff) / 2) / rolloff, 0, 1)
        return unit(np.fft.ifft(symbols[bins % count] * np.cos(np.pi / 2 * ramp)))

    def fsk(self, length, symbol, tones):
        frequency = np.repeat(self.rng.choice(tones, length // symbol + 1), symbol)[:length]
        return np.exp(2j * np.pi * np.cumsum(frequency))

    def pwm(self, bits, unit_length):
        """Pulses of one or three units, each in a slot of four; 1 while on."""
        slots = np.arange(4) < self.rng.choice([1, 3], (bits, 1))
        return np.repeat(np.trim_zeros(slots.ravel()), unit_length).astype(complex)

    def ofdm(self, length, size, used):
        grid = 1j ** self.rng.integers(4, size=(length // size + 1, size))
        symbols = np.fft.ifft(grid * (np.abs(np.fft.fftfreq(size)) <= used / 2))
        return unit(np.hstack([symbols[:, -size // 8 :], symbols]).ravel()[:length])

    def chirp(self, length, sweep, width):
        return np.exp(2j * np.pi * np.cumsum((np.arange(length) % sweep / sweep - 0.5) * width))

    def voice(self, length, width):
        """One sideband of syllables and pauses, from a tenth of `width` up to it."""
        frequency = np.fft.fftfreq(length) / width
        sound = np.fft.ifft(np.fft.fft(self.noise(length)) * ((frequency > 0.1) & (frequency < 1)))
        syllable = np.arange(length) * width / 600
        loudness = self.rng.choice([0, 0.4, 0.7, 1], int(syllable[-1]) + 1)
        loudness[[0, -2, -1]] = 1
        return unit(sound * loudness[syllable.astype(int)] * np.sin(np.pi * syllable) ** 2)


def unit(signal):
    return signal / np.sqrt(np.mean(np.abs(signal) ** 2))


@pytest.fixture(scope="session")
def scene():
    return Scene
