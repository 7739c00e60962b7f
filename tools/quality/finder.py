"""Measure the signal finder: false alarms on noise, and the chance of finding a burst.

Run as ``python -m tools.quality.finder [false-alarms|detection] [--samples N]``.
"""

from collections.abc import Callable

import click
import numpy as np
from scipy import fft

from rfgrn.radio.detection import find_signals
from rfgrn.radio.iq import complex_normal, phasor

RNG = np.random.default_rng(0)
FILE_LENGTHS = (1 << 10, 1 << 13, 1 << 16, 1 << 19, 1 << 22)
ROLLOFF = 0.35


def white(length: int) -> np.ndarray:
    return complex_normal(RNG, (1, length))[0]


def shaped(length: int, gain: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return fft.ifft(fft.fft(white(length)) * gain(fft.fftfreq(length)).astype(np.float32))


def sloped(length: int) -> np.ndarray:
    return shaped(length, lambda f: 10 ** (RNG.uniform(-12, 12) * f / 20))


def filtered(length: int) -> np.ndarray:
    edge, order = RNG.uniform(0.25, 0.46), RNG.choice([4, 8, 40])
    return shaped(length, lambda f: (1 + (f / edge) ** (2 * order)) ** -0.5 + 10 ** RNG.uniform(-4, -1))


def with_dc(length: int) -> np.ndarray:
    corner = 10 ** RNG.uniform(-4, -2)
    skirt = shaped(length, lambda f: np.sqrt(1 + corner / (np.abs(f) + 1 / length)))
    return skirt + np.complex64(10 ** RNG.uniform(-1.5, 1.5) * 1j ** RNG.uniform(0, 4))


def quantised(length: int) -> np.ndarray:
    """Eight bits, with 0.5 to 2 steps of noise in each of I and Q, and a small offset."""
    parts = white(length).view(np.float32) * np.float32(2**0.5 * RNG.uniform(0.5, 2))
    return (np.floor(parts + np.float32(RNG.uniform(-0.5, 0.5))) + np.float32(0.5)).view(np.complex64)


def qpsk(length: int, symbols: int) -> np.ndarray:
    """Root-raised-cosine QPSK of unit power."""
    bins = np.rint(fft.fftfreq(length) * length).astype(int)
    ramp = np.clip((np.abs(bins) / symbols - (1 - ROLLOFF) / 2) / ROLLOFF, 0, 1)
    iq = fft.ifft(fft.fft(1j ** RNG.integers(4, size=symbols))[bins % symbols] * np.cos(np.pi / 2 * ramp))
    return (iq / iq.std()).astype(np.complex64)


def add_burst(iq: np.ndarray, start: int, length: int, rate: float, snr_db: float) -> float:
    """Add QPSK at `snr_db` over unit noise in a band as wide as its symbol rate, and return its offset."""
    offset = RNG.uniform(-0.4, 0.4)
    turn = phasor(2 * np.pi * (offset * np.arange(length) % 1))
    iq[start : start + length] += (
        qpsk(length, round(length * rate)) * turn * (rate * 10 ** (snr_db / 10)) ** 0.5
    )
    return offset


def false_alarms(samples: int) -> None:
    """Each noise gets a fifth of the samples. Short files get fewer of them, as they cost the most."""
    shares = np.array([0.005, 0.035, 0.16, 0.3, 0.5])
    counts = np.ceil(samples / 5 * shares / FILE_LENGTHS).astype(int)
    print(
        "| Noise |",
        " | ".join(f"{n:,} of {length:,}" for n, length in zip(counts, FILE_LENGTHS, strict=True)),
        "|",
    )
    for noise in (white, sloped, filtered, with_dc, quantised):
        found = [
            sum(len(find_signals(noise(length))) for _ in range(count))
            for length, count in zip(FILE_LENGTHS, counts, strict=True)
        ]
        print(f"| {noise.__name__} |", " | ".join(map(str, found)), "|", flush=True)
    print(f"{5 * int(counts @ FILE_LENGTHS):,} samples")


def detection(trials: int = 40, length: int = 1 << 16, rate: float = 0.1) -> None:
    """A hit is exactly one box, within a quarter of the burst's length and of its symbol rate."""
    snrs_db = (0, 3, 6, 10, 20)
    print("| Symbols |", " | ".join(f"{snr_db} dB" for snr_db in snrs_db), "|")
    for symbols in (30, 100, 300, 1000, 3000):
        span, hits = round(symbols / rate), np.zeros(len(snrs_db))
        for column, snr_db in enumerate(snrs_db):
            for _ in range(trials):
                iq, start = white(length), int(RNG.integers(length - span))
                offset = add_burst(iq, start, span, rate, snr_db)
                boxes = find_signals(iq)
                hits[column] += len(boxes) == 1 and (
                    max(abs(boxes[0].start - start), abs(boxes[0].stop - start - span)) < span / 4
                    and abs(boxes[0].offset - offset) < rate / 4
                )
        print(f"| {symbols} |", " | ".join(f"{hit / trials:.2f}" for hit in hits), "|", flush=True)


@click.command(help=__doc__)
@click.argument("part", type=click.Choice(["false-alarms", "detection"]), required=False)
@click.option("--samples", default=6e8, show_default=True, help="Of noise, for the false alarms.")
def main(part: str | None, samples: float) -> None:
    if part != "detection":
        false_alarms(int(samples))
    if part != "false-alarms":
        detection()


if __name__ == "__main__":
    main()
