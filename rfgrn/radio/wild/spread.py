"""Emitters that fill their band evenly: OFDM and chirps."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from rfgrn.radio.constellations import psk, square_qam
from rfgrn.radio.dsp import phasor
from rfgrn.radio.wild.draws import decibels, log_uniform, one_of

_RESOURCE_BLOCK = 12  # subcarriers
_SLOT = 7  # symbols
_ALPHABETS = (psk(2), square_qam(4), square_qam(16), square_qam(64))
# The training fields of IEEE 802.11
_SHORT_TRAINING = np.array(["-0+".index(sign) - 1 for sign in "+-+--+0--++++"])
_LONG_TRAINING = np.array(
    ["-0+".index(sign) - 1 for sign in "++--++-+-++++++--++-+-++++0+--++-+-+-----++--+-+-++++"]
)


def ofdm(rng: Generator, n: int, band: float) -> np.ndarray:
    """Wi-Fi, or any other grid of subcarriers."""
    return wifi(rng, n, band) if rng.random() < 0.22 else subcarrier_grid(rng, n, band)


def subcarrier_grid(rng: Generator, n: int, band: float) -> np.ndarray:
    """From NB-IoT's 12 subcarriers to broadcasting's thousands: full, or scheduled like LTE."""
    used = one_of(
        rng, {12: 1.5, 53: 1, 72: 1, int(log_uniform(rng, 12, 300)): 3, int(log_uniform(rng, 300, 2000)): 2}
    )
    size = fft.next_fast_len(round(used / band))
    prefix = int(size * rng.choice([1 / 4, 1 / 4, 1 / 8, 1 / 14, 1 / 14, 1 / 32]))
    count = n // (size + prefix) + 2
    points = rng.choice(_ALPHABETS[rng.integers(4)], (count, used))

    style = one_of(rng, {"full": 3, "packets": 1.5, "scheduled": 3, "precoded": 1})
    if style == "precoded":  # SC-FDMA, with its reference symbols
        points = fft.fft(rng.choice(square_qam(int(rng.choice([4, 16]))), points.shape), norm="ortho")
        points[3::_SLOT] = phasor(np.pi * 5 * np.arange(used) ** 2 / (used - 1))
    elif style == "scheduled":
        points *= _schedule(rng, count, used)
    else:
        points[:, 5 :: rng.integers(8, 15)] = rng.choice(psk(2), (count, 1)) * rng.uniform(1, 1.4)
    if style == "packets":  # a short training field on every fourth subcarrier, then a long one
        place = (np.arange(count) + rng.integers(2) * rng.integers(40)) % rng.integers(6, 60)
        points[place < 4] = rng.choice(psk(2), used)
        points[place < 2] *= 2 * (np.arange(used) % 4 == used // 2 % 4)
    if used > _RESOURCE_BLOCK and rng.random() < 0.7:
        points[:, used // 2] = 0

    return _with_prefixes(_symbols(points, size), prefix)[rng.integers(size) :][:n]


def wifi(rng: Generator, n: int, band: float) -> np.ndarray:
    """802.11a/g/n packets, of which a short one is mostly preamble."""
    size = 4 * round(len(_LONG_TRAINING) / band / 4)
    short_tones = np.zeros(len(_LONG_TRAINING))
    short_tones[2::4] = 2.08 * _SHORT_TRAINING
    short, long = _symbols(np.stack([short_tones, _LONG_TRAINING]), size)
    packets: list[np.ndarray] = []
    while sum(map(len, packets)) < n:
        count = min(int(log_uniform(rng, 2, 200)), n // size + 1)
        points = rng.choice(_ALPHABETS[rng.integers(4)], (1 + count, len(_LONG_TRAINING)))
        points[0], points[:, 5::14] = (
            rng.choice(psk(2), len(_LONG_TRAINING)),
            rng.choice(psk(2), (1 + count, 1)),
        )
        data = _with_prefixes(_symbols(points * np.abs(_LONG_TRAINING), size), size // 4)
        preamble = [np.tile(training, 3)[size // 2 :] for training in (short, long)]
        gap = np.zeros(int(size * log_uniform(rng, 0.5, 10)), np.complex64)
        packets.append(decibels(rng, -8, 0) * np.concatenate([*preamble, data, gap]))
    return np.roll(np.concatenate(packets), size // 6)[:n]


def _symbols(points: np.ndarray, size: int) -> np.ndarray:
    """Rows of subcarriers around zero to rows of `size` samples."""
    grid, used = np.zeros((len(points), size), np.complex64), points.shape[1]
    grid[:, np.arange(used) - used // 2] = points
    return fft.ifft(grid, overwrite_x=True, norm="ortho")


def _with_prefixes(symbols: np.ndarray, prefix: int) -> np.ndarray:
    return np.hstack([symbols[:, symbols.shape[1] - prefix :], symbols]).ravel()


def _schedule(rng: Generator, count: int, used: int) -> np.ndarray:
    """Which cells are on: some resource blocks of some slots, and reference signals throughout."""
    symbol, subcarrier = np.arange(count)[:, None] + rng.integers(2 * _SLOT), np.arange(used)
    blocks = rng.random((symbol.max() // _SLOT + 1, used // _RESOURCE_BLOCK + 1)) < rng.uniform(0.4, 1.3)
    blocks &= rng.random((len(blocks), 1)) < rng.uniform(0.1, 1.1)
    references = np.isin(symbol % _SLOT, (0, 4)) & ((subcarrier + 3 * (symbol % _SLOT > 0)) % 6 == 1)
    return blocks[symbol // _SLOT, subcarrier // _RESOURCE_BLOCK] | references | (symbol == symbol[0])


def chirp(rng: Generator, n: int, band: float) -> np.ndarray:
    """LoRa's shifted sweeps, and the saw-toothed, triangular and pulsed ones of radars and sounders."""
    style = one_of(rng, {"lora": 6, "saw": 1.5, "triangle": 1, "pulsed": 1.5})
    chips = 2 ** rng.integers(5, 13) if style == "lora" else log_uniform(rng, 16, 4000)
    chips = min(chips, 3 * n * band)  # a frame sees a third of a sweep at least
    sweep, place = np.divmod(rng.random() * (style != "pulsed") + band / chips * np.arange(n), 1)
    number, amplitude = sweep.astype(int), np.ones(n, np.float32)
    if style == "lora":
        in_packet = (np.arange(number[-1] + 1) + rng.integers(40) * rng.integers(2)) % rng.integers(25, 120)
        shifts = rng.integers(0, int(chips), len(in_packet)) / chips * (in_packet >= 12)
        place = np.where(np.isin(in_packet, (10, 11))[number], 1 - place, (place + shifts[number]) % 1)
    elif style == "triangle":
        place = np.where(number % 2, 1 - place, place)
    elif style == "pulsed":
        amplitude *= number % rng.integers(2, 8) == 0
    return amplitude * phasor(2 * np.pi * band * np.cumsum(place - 0.5))
