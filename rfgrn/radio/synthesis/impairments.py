"""What happens to a waveform on its way through a transmitter, a channel and a receiver.

The first functions take their settings as arguments, and work on one frame or on a batch. The rest draw
settings at random for a signal of `band` cycles a sample, and `receive` is the whole chain of them.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft

from rfgrn.radio.dsp import complex_normal, phasor, to_unit_power
from rfgrn.radio.synthesis.draws import decibels, log_uniform, one_of, wander
from rfgrn.radio.synthesis.pulses import smoothed
from rfgrn.radio.tuning import OVERSAMPLING, PASSBAND, passband

type Emitter = Callable[[Generator, int, float], np.ndarray]

_FINENESS = 2  # the air is simulated this much faster than the frame, for sharp edges and clipping
_MARGIN = 32  # frame samples on each side, where the filters wrap round
BURST_MARGIN = _FINENESS * _MARGIN  # what an emitter of one whole burst leaves empty on each side
_SHORTEST = 96
_SNRS_DB = {(-8, 1): 0.8, (1, 10): 1.6, (8, 28): 5.6, (25, 45): 1.8, (45, 65): 0.6}  # ranges, and how often


def rician_gains(rng: Generator, shape: tuple[int, int], *, k_factor: float) -> np.ndarray:
    """Independent complex gains of unit mean power and uniform phase.

    `k_factor` is the power of the steady ray over that of the scattered ones; 0 is Rayleigh fading.
    """
    steady = phasor(rng.uniform(0, 2 * np.pi, shape))
    return (k_factor**0.5 * steady + complex_normal(rng, shape)) / (k_factor + 1) ** 0.5


def multipath(iq: np.ndarray, gains: np.ndarray, delays: Sequence[float] | np.ndarray) -> np.ndarray:
    """Σ_p gains[p] x(t − delays[p]), for delays in samples. It wraps round the ends of a frame.

    `iq` has the shape (..., length), and `gains` (..., n_paths).
    """
    size = fft.next_fast_len(length := iq.shape[-1])
    spectra = fft.fft(iq, size)
    spectra *= gains.astype(np.complex64) @ phasor(-2 * np.pi * np.outer(delays, fft.fftfreq(size)))
    return fft.ifft(spectra, overwrite_x=True)[..., :length]


def shift_carrier(iq: np.ndarray, cycles_per_sample: float | np.ndarray) -> np.ndarray:
    """`iq`, (..., length), with each frame moved up in frequency by its own offset."""
    step_rad = np.asarray(2 * np.pi * cycles_per_sample, np.float32)
    return iq * phasor(step_rad[..., None] * np.arange(iq.shape[-1], dtype=np.float32))


def add_noise(rng: Generator, iq: np.ndarray, snr_db: float | np.ndarray) -> np.ndarray:
    """`iq`, (..., length), plus white Gaussian noise that is each frame's `snr_db` below unit power."""
    noise = complex_normal(rng, (1, iq.size)).reshape(iq.shape)
    return iq + np.asarray(10 ** (-snr_db / 20), np.float32)[..., None] * noise


def unit_power(iq: np.ndarray) -> np.ndarray:
    """One frame as complex64, with a mean |x|² of 1."""
    return to_unit_power(iq.astype(np.complex64, copy=False)[None])[0]


def receive(
    rng: Generator, emitter: Emitter, length: int, snr_db: float | None = None
) -> tuple[np.ndarray, float]:
    """One signal of `emitter`, tuned from a box that is never exact.

    If an emitter returns fewer samples than it is asked for, they are a whole burst, and fill the frame.

    Returns
    -------
    frame : ndarray of at most `length` samples, complex64
        At unit power.
    snr_db : float
        In the signal's band. It is drawn unless it was given.
    """
    if rng.random() < 0.4:
        length = int(_SHORTEST * (length / _SHORTEST) ** rng.random() ** 0.6)
    n = _FINENESS * fft.next_fast_len(length + 2 * _MARGIN, real=True)
    box = 1 / (OVERSAMPLING * _FINENESS)
    band = box / (rng.lognormal(0, 0.15) if rng.random() < 0.7 else log_uniform(rng, 0.5, 3))
    snr_db = rng.uniform(*one_of(rng, _SNRS_DB)) if snr_db is None else snr_db

    sent = emitter(rng, n, band)[:n]
    length = min(length, len(sent) // _FINENESS - 2 * _MARGIN)
    iq = transmit(rng, unit_power(np.pad(sent, (0, n - len(sent)))), band)
    iq = unit_power(_fade_selectively(rng, propagate(rng, iq, band), band))
    iq = _gate(rng, iq, band) if len(sent) == n else iq
    power = iq.real**2 + iq.imag**2
    while_on = max(power @ power / (2 * power.sum() + 1e-9), 1)  # more than the mean only for rare pulses
    iq = add_noise(rng, iq, snr_db + 10 * np.log10(band / while_on))
    iq = digitise(rng, _poor_front_end(rng, _interfere(rng, iq, band), band), band)
    frame = _tune(rng, iq, box, band)[_MARGIN : _MARGIN + length]
    return unit_power(frame.conj() if rng.random() < 0.5 else frame), snr_db


def transmit(rng: Generator, iq: np.ndarray, band: float) -> np.ndarray:
    """A saturating amplifier, phase noise and drift."""
    n = len(iq)
    if rng.random() < 0.15:
        power = np.abs(iq) ** 2 * decibels(rng, -22, -6)
        iq = iq * (1 + power**2) ** -0.25 * phasor(rng.uniform(0, 0.3) * power / (1 + power))
    if rng.random() < 0.55:
        jitter = wander(rng, n, n * band * log_uniform(rng, 0.003, 0.3)) * log_uniform(rng, 0.003, 0.12)
        walk = np.cumsum(wander(rng, n, 100)) * (100 / n) * log_uniform(rng, 1e-3, 0.15)
        drift = np.linspace(-1, 1, n, dtype=np.float32) ** 2 * (n * band * log_uniform(rng, 1e-6, 1e-2))
        iq = iq * phasor(jitter + walk + drift * rng.choice([-1, 0, 0, 1]))
    return iq


def propagate(rng: Generator, iq: np.ndarray, band: float) -> np.ndarray:
    """Echoes, and fading."""
    n = len(iq)
    if rng.random() < 0.6:
        delays = np.array([0, *rng.uniform(0, 1, 2)]) * log_uniform(rng, 0.1, 3) / band
        strengths = (
            np.array([1, 0.8, 0.3]) if delays.max() * band < 0.6 else decibels(rng, -20, -3) ** np.arange(3)
        )
        iq = multipath(iq, strengths * rician_gains(rng, (1, 3), k_factor=4)[0], delays)
    if rng.random() < 0.15:
        turns = log_uniform(rng, 0.2, 6)
        iq = iq * (1 + decibels(rng, -26, -7) * (wander(rng, n, turns) + 1j * wander(rng, n, turns)))
    return iq


def _fade_selectively(rng: Generator, iq: np.ndarray, band: float) -> np.ndarray:
    """Now and then, Rayleigh fading over several paths, which cuts notches into the band."""
    if rng.random() > 0.17:
        return iq
    count = int(rng.integers(2, 13))
    gains = rician_gains(rng, (1, count), k_factor=0)[0] * decibels(rng, -5, 0) ** np.arange(count)
    return multipath(iq, gains, np.arange(count) * (log_uniform(rng, 0.4, 10) / (band * count)))


def _gate(rng: Generator, iq: np.ndarray, band: float) -> np.ndarray:
    """A carrier before the data, a box that is too long, and slots with silence between them."""
    n = len(iq)
    if rng.random() < 0.08:
        lead = int(n * log_uniform(rng, 0.03, 0.5))
        iq[:lead] = phasor(2 * np.pi * band * rng.uniform(-0.3, 0.3) * rng.integers(2) * np.arange(lead))
    on = np.ones(n, np.float32)
    if rng.random() < 0.3:
        before, after = (_FINENESS * _MARGIN + n * rng.uniform(0, 0.4, 2) ** 2).astype(int)
        on[:before] = on[n - after :] = 0
    lag = int(10 / band)
    has_carrier = abs(np.vdot(iq[:-lag], iq[lag:])) > 0.5 * n  # in slots it would be on-off keying
    if rng.random() < 0.15 and n * band > 400 and not has_carrier:
        period = log_uniform(rng, 150, n * band) / band
        on *= (np.arange(n) / period + rng.random()) % 1 < rng.uniform(0.4, 0.95)
    return iq if on.all() else iq * smoothed(on, band * log_uniform(rng, 0.03, 1))


def _interfere(rng: Generator, iq: np.ndarray, band: float) -> np.ndarray:
    """A spur or the receiver's DC, a neighbour's edge, and static."""
    n = len(iq)
    if rng.random() < 0.2:
        spur = np.full(n, decibels(rng, -40, -10), np.float32)
        iq += shift_carrier(spur, band * rng.uniform(-0.8, 0.8) * rng.integers(2))
    if rng.random() < 0.08:
        turns = n * band * log_uniform(rng, 0.01, 0.3)
        neighbour = wander(rng, n, turns) + 1j * wander(rng, n, turns)
        iq += shift_carrier(decibels(rng, -30, -8) * neighbour, band * rng.uniform(0.6, 1))
    if rng.random() < 0.06:
        places = rng.integers(n, size=rng.integers(1, 20))
        iq[places] += complex_normal(rng, (1, len(places)))[0] * (decibels(rng, -15, 3) / band)
    return iq


def _poor_front_end(rng: Generator, iq: np.ndarray, band: float) -> np.ndarray:
    """A restless gain control, a compressing amplifier, and faults at 0 Hz inside the signal's own band."""
    n = len(iq)
    if rng.random() < 0.1:
        steps = np.searchsorted(np.sort(rng.integers(n, size=rng.integers(1, 4))), np.arange(n))
        gains = np.array([decibels(rng, -8, 8) for _ in range(4)], np.float32)
        iq = iq * smoothed(gains[steps], band * log_uniform(rng, 0.005, 1), causal=True)
    if rng.random() < 0.08:
        power = np.abs(iq := unit_power(iq)) ** 2 * decibels(rng, -24, 0)
        iq = iq * (1 + power) ** -0.5 * phasor(rng.uniform(-0.6, 0.6) * power / (1 + power))
    if rng.random() < 0.1:  # the image and the leaked oscillator of a signal that fills the capture
        turn = np.complex64(1j ** rng.uniform(0, 4))
        faults = (
            decibels(rng, -35, -14)
            * turn
            * shift_carrier(iq.conj(), 2 * (at := band * rng.uniform(-0.5, 0.5)))
        )
        iq = iq + faults + shift_carrier(np.full(n, iq.std() * decibels(rng, -35, -6), np.float32), at)
    return iq.astype(np.complex64, copy=False)


def digitise(rng: Generator, iq: np.ndarray, band: float) -> np.ndarray:
    """IQ imbalance, clipping and few bits, all of which act where the signal lay before it was tuned."""
    if rng.random() > 0.25:
        return iq
    place = phasor(
        2 * np.pi * min(band * log_uniform(rng, 0.02, 6), 0.45) * np.arange(len(iq)) + rng.uniform(0, 7)
    )
    iq = iq * place
    iq += decibels(rng, -50, -20) * np.complex64(1j ** rng.uniform(0, 4)) * iq.conj()
    parts = iq.view(np.float32)
    if rng.random() < 0.55:
        parts /= np.abs(parts[::7]).max() * decibels(rng, -14, 0) + 1e-9
        np.clip(parts, -1, 1, out=parts)
    else:
        parts[:] = np.floor(parts * (log_uniform(rng, 1, 30) / parts.std())) + 0.5
    return iq * place.conj()


def _tune(rng: Generator, iq: np.ndarray, box: float, band: float) -> np.ndarray:
    """Off centre, through the tuner's filter or none, and at times through a narrower one before it."""
    n = len(iq)
    offset = band * (rng.normal(0, 0.03) if rng.random() < 0.75 else rng.uniform(-0.2, 0.2))
    offset += rng.uniform(-0.4, 0.4) * max(box - band, 0) * rng.integers(2)
    spectrum = fft.fft(shift_carrier(iq, offset) * np.complex64(np.exp(1j * rng.uniform(0, 7))))
    kept = n // _FINENESS
    spectrum = np.concatenate([spectrum[: (kept + 1) // 2], spectrum[n - kept // 2 :]])
    if rng.random() < 0.92:
        width = PASSBAND * box if rng.random() < 0.85 else rng.uniform(0.95, 1.6) * min(band, box)
        spectrum *= passband(kept, width * _FINENESS)
    return fft.ifft(spectrum, overwrite_x=True)
