"""Captures of made-up devices, written without the package's own modulators."""

import numpy as np
import soxr


def _remote(rng):
    """A fixed-code remote: pulse-width coded OOK, sent three times."""
    word = [level for bit in rng.integers(2, size=24) for level in (1, bit, bit, 0)] + [1] + [0] * 8
    return np.repeat(np.tile(word, 3), 24).astype(complex)


def _doorbell(rng):
    """Manchester-coded OOK."""
    bits = np.append(np.ones(8, int), rng.integers(2, size=120))
    return np.repeat(np.stack([bits, 1 - bits], 1), 24).astype(complex)


def _frequency_keyed(levels, index):
    return np.exp(1j * np.pi * index * np.cumsum(np.repeat(levels, 24)) / 24)


def _linear(symbols):
    times = np.arange(-96, 97) / 12
    impulses = np.kron(symbols, np.eye(12)[0])
    return np.convolve(impulses, np.sinc(times) * np.exp(-(times**2) / 6), "same")


DEVICES = {
    "remote": _remote,
    "doorbell": _doorbell,
    "sensor": lambda rng: _frequency_keyed(np.append([1, -1] * 16, rng.choice([-1, 1], 200)), 2.0),
    "pager": lambda rng: _frequency_keyed(rng.choice([-3, -1, 1, 3], 400), 0.5),
    "modem": lambda rng: _linear(1j ** rng.integers(4, size=700)),
    "sweeper": lambda rng: np.exp(1j * np.cumsum(0.3 * (np.arange(9000) / 700 % 1 - 0.5))),
}


def capture(device, seed, *, snr_db=25.0, bursts=3, speed=1.0):
    """Samples, and the span and band of each burst.

    The SNR is over the noise in a tenth of the band. `speed` multiplies the device's rates, and that band.
    """
    rng = np.random.default_rng([seed, *device.encode()])
    offset, pieces, marks = rng.uniform(-0.3, 0.3), [np.zeros(12_000)], []
    for _ in range(bursts):
        burst, start = DEVICES[device](rng), sum(map(len, pieces))
        if speed != 1:
            burst = soxr.resample(np.stack([burst.real, burst.imag], 1), speed, 1) @ [1, 1j]
        marks.append((start, start + len(burst), offset - 0.12 * speed, offset + 0.12 * speed))
        pieces += [burst, np.zeros(int(rng.integers(20_000, 26_000)))]
    clean = np.concatenate(pieces)
    noise = rng.normal(size=(len(clean), 2)) @ [1, 1j] * (5 / speed * 10 ** (-snr_db / 10)) ** 0.5
    iq = clean * np.exp(2j * np.pi * (offset * np.arange(len(clean)) + rng.random())) + noise
    return iq.astype(np.complex64), marks


def write_capture(path, device, seed, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    capture(device, seed, **settings)[0].tofile(path)
