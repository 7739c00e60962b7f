"""Baseband waveforms of well-known systems, made without rfgrn. Speech needs Debian's espeak-ng."""

import functools
import subprocess
import tempfile
from fractions import Fraction

import numpy as np
from scipy import signal
from scipy.io import wavfile

AUDIO_HZ = 48_000
SPEECH = (
    (
        "en",
        "Tower, this is golf bravo charlie, holding short of runway two seven, "
        "request departure to the north",
    ),
    (
        "en+f3",
        "Control from unit seven, the road is blocked at the junction and we need a second vehicle here",
    ),
    (
        "en-us+m3",
        "Calling on twenty metres and standing by, the weather here is cold and my antenna is a dipole",
    ),
)


def ring(count, radius=1.0, turn=0.0):
    return radius * np.exp(2j * np.pi * (np.arange(count) + turn) / count)


def grid(side):
    levels = np.arange(1 - side, side, 2)
    return (levels[:, None] + 1j * levels).ravel()


CONSTELLATIONS = {
    "BPSK": ring(2), "QPSK": ring(4), "8PSK": ring(8), "QAM16": grid(4), "QAM64": grid(8),
    "APSK16": np.r_[ring(4, 1, 0.5), ring(12, 2.75, 0.5)],
}  # fmt: skip


def resample(x, from_hz, to_hz):
    ratio = Fraction(to_hz / from_hz).limit_denominator(2000)
    return (
        x
        if ratio == 1
        else signal.resample_poly(x, ratio.numerator, ratio.denominator, window=("kaiser", 9.0))
    )


def levels(rng, n, count=2):
    """`n` random symbols from ±1, ±3, ..."""
    return rng.integers(count, size=int(n)) * 2.0 - (count - 1)


def root_raised_cosine(sps, roll_off, span=12):
    f = abs(np.fft.fftfreq(2 * span * sps)) * sps
    response = np.cos(np.pi / 2 * np.clip((f - (1 - roll_off) / 2) / roll_off, 0, 1))
    return np.fft.fftshift(np.fft.ifft(response).real) * sps


def shaped(symbols, sps, roll_off):
    return signal.upfirdn(root_raised_cosine(sps, roll_off), symbols, sps)[
        12 * sps : (12 + len(symbols)) * sps
    ]


def linear(rng, name, n, sps, roll_off):
    if name == "pi/4-DQPSK":
        return shaped(np.exp(0.25j * np.pi * np.cumsum(levels(rng, n, 4))), sps, roll_off)
    return shaped(rng.choice(CONSTELLATIONS[name], int(n)), sps, roll_off)


def fsk(symbols, sps, index, bt=None):
    """Neighbouring tones lie `index` symbol rates apart."""
    frequency = np.repeat(symbols, sps)
    if bt:
        pulse = signal.windows.gaussian(4 * sps + 1, sps * np.sqrt(np.log(2)) / (2 * np.pi * bt))
        frequency = signal.fftconvolve(frequency, pulse / pulse.sum(), "same")
    return np.exp(1j * np.pi * index * np.cumsum(frequency) / sps)


def fm(message, deviation_hz, rate_hz=AUDIO_HZ):
    return np.exp(2j * np.pi * deviation_hz * np.cumsum(message) / rate_hz)


@functools.cache
def _spoken(speaker):
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(
            ["espeak-ng", "-v", SPEECH[speaker][0], "-w", file.name, SPEECH[speaker][1]], check=True
        )
        rate_hz, audio = wavfile.read(file.name)
    audio = resample(np.trim_zeros(audio).astype(float), rate_hz, AUDIO_HZ)
    audio = signal.sosfilt(
        signal.butter(6, [300, 2900], "band", fs=AUDIO_HZ, output="sos"), np.tanh(audio / audio.std() / 2)
    )
    return audio / abs(audio).max()


def speech(rng, seconds):
    audio = _spoken(int(rng.integers(len(SPEECH))))
    return np.resize(np.roll(audio, rng.integers(len(audio))), int(seconds * AUDIO_HZ))


def tone(hz, n, rate_hz=AUDIO_HZ):
    return np.exp(2j * np.pi * hz * np.arange(n) / rate_hz)


def narrow_fm(rng, seconds):
    voice = speech(rng, seconds)
    return fm(0.85 * voice + 0.15 * tone(103.5, len(voice)).real, 2500)


def am(rng, seconds):
    return 1 + 0.85 * speech(rng, seconds) + 0j


def ssb(rng, seconds):
    """Upper sideband, centred on its band."""
    voice = signal.hilbert(speech(rng, seconds))
    return voice * tone(-1500, len(voice))


def c4fm(rng, seconds):
    return fm(shaped(levels(rng, 4800 * seconds, 4), 10, 0.2), 648)


def broadcast_fm(rng, seconds, rate_hz=480_000):
    def programme():
        music = signal.lfilter(
            *signal.butter(1, 1500, fs=AUDIO_HZ), rng.standard_normal(int(seconds * AUDIO_HZ))
        )
        return resample(np.tanh(music / music.std() / 2 + speech(rng, seconds)), AUDIO_HZ, rate_hz)

    left, right = programme(), programme()
    pilot = tone(19e3, len(left), rate_hz)
    return fm(
        0.45 * (left + right) + 0.2 * (left - right) * (pilot**2).imag + 0.09 * pilot.imag, 75e3, rate_hz
    )


def morse(rng, seconds, words_a_minute, rate_hz=8000):
    dit_s, keys = 1.2 / words_a_minute, []
    while len(keys) * dit_s < seconds:
        for _ in range(rng.integers(1, 5)):
            keys += [1] * rng.choice([1, 3]) + [0]
        keys += [0] * rng.choice([2, 2, 2, 6])
    return (
        signal.fftconvolve(np.repeat(np.trim_zeros(keys), int(dit_s * rate_hz)), np.hanning(60) / 30, "same")
        + 0j
    )


def pulse_width(rng, bits, samples_a_chip):
    return (
        np.repeat(np.concatenate([[1, bit, bit, 0] for bit in rng.integers(2, size=bits)]), samples_a_chip)
        + 0j
    )


def ofdm(rng, n_symbols, size=64, used=52, prefix=16):
    cells = np.zeros((n_symbols, size), complex)
    cells[:, np.r_[-used // 2 : 0, 1 : used // 2 + 1]] = rng.choice(grid(4), (n_symbols, used))
    symbols = np.fft.ifft(cells)
    return signal.lfilter(
        signal.firwin(41, min(used / size + 0.07, 0.99)), 1, np.c_[symbols[:, -prefix:], symbols].ravel()
    )


def lora(rng, spreading_factor, n_symbols):
    """At two samples a chip."""
    chips = 2**spreading_factor
    time = np.arange(2 * chips) / 2
    ups = [
        (time + shift) % chips / chips - 0.5
        for shift in (*[0] * 8, 8, 16, *rng.integers(chips, size=n_symbols))
    ]
    return np.exp(1j * np.pi * np.cumsum(np.concatenate([*ups[:10], -ups[0], -ups[0], *ups[10:]])))
