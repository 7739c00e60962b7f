"""Emitters that fill their band evenly: OFDM, chirps, radar, transponders and noise."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from rfgrn.radio.dsp import complex_normal, phasor
from rfgrn.radio.synthesis import line_codes
from rfgrn.radio.synthesis.constellations import psk, square_qam
from rfgrn.radio.synthesis.draws import decibels, log_uniform, one_of, wander
from rfgrn.radio.synthesis.impairments import BURST_MARGIN
from rfgrn.radio.synthesis.modulators import frequency_modulate
from rfgrn.radio.synthesis.pulses import held, smoothed

_RESOURCE_BLOCK = 12  # subcarriers
_SLOT = 7  # symbols
_ALPHABETS = (psk(2), square_qam(4), square_qam(16), square_qam(64))
# The training fields of IEEE 802.11
_SHORT_TRAINING = np.array(["-0+".index(sign) - 1 for sign in "+-+--+0--++++"])
_LONG_TRAINING = np.array(
    ["-0+".index(sign) - 1 for sign in "++--++-+-++++++--++-+-++++0+--++-+-+-----++--+-+-++++"]
)
_BARKER = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])
_ADS_B_PREAMBLE = np.array([1, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0], bool)


def ofdm(rng: Generator, n: int, band: float) -> np.ndarray:
    """Wi-Fi, or any other grid of subcarriers."""
    return wifi(rng, n, band) if rng.random() < 0.22 else subcarrier_grid(rng, n, band)


def subcarrier_grid(rng: Generator, n: int, band: float) -> np.ndarray:
    """From NB-IoT's 12 subcarriers to broadcasting's thousands: full, or scheduled like LTE."""
    used = one_of(
        rng, {12: 1.5, 53: 1, 72: 1, int(log_uniform(rng, 12, 300)): 3, int(log_uniform(rng, 300, 2000)): 2}
    )
    size = fft.next_fast_len(round(used / band))
    prefix = int(size * rng.choice([1 / 4, 1 / 4, 1 / 8, 1 / 14, 1 / 14, 1 / 32, rng.uniform(0.02, 0.5)]))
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
    overflow = rng.uniform(1, 2) if rng.random() < 0.1 else 1  # wider than the receiver's band
    return amplitude * frequency_modulate(overflow * band * (place - 0.5))


def chirped_radar(rng: Generator, n: int, band: float) -> np.ndarray:
    """Rare pulses, each of which sweeps the band."""
    period = n / log_uniform(rng, 8, 40)
    width, age = max(period * log_uniform(rng, 0.02, 0.2), 8 / band), np.arange(n) % period
    return (age < width) * phasor(rng.choice([-1, 1]) * np.pi * band / width * (age - width / 2) ** 2)


def pulse(rng: Generator, n: int, band: float) -> np.ndarray:
    """Radar, and transponders: pulses about as short as the band allows, or rare ones."""
    return _transponders(rng, n, band) if rng.random() < 0.5 else radar(rng, n, band)


def radar(rng: Generator, n: int, band: float) -> np.ndarray:
    """Plain, Barker-coded or paired pulses, at a steady or a staggered rate."""
    inside = one_of(rng, {"plain": 8, "barker": 1, "pair": 1.5})
    width = (13 * rng.uniform(1, 2) if inside == "barker" else log_uniform(rng, 1, 14)) / band
    period = width / log_uniform(rng, 0.004, 0.09)
    gaps = period * (1 + rng.choice([0, 0, 0.1, 0.9]) * rng.uniform(-1, 1, int(n / period) + 1))
    starts = rng.uniform(0, min(period, n / 8)) + np.cumsum(gaps) - gaps[0]
    number = np.searchsorted(starts, np.arange(n), side="right") - 1
    age = (np.arange(n) - starts[number]) / width
    shape = ((age >= 0) & (age < 1) | (inside == "pair") & (abs(age - 3.9) < 0.5)).astype(np.float32)
    if inside == "barker":
        shape *= _BARKER[(13 * age).astype(int) % 13]
    gains = phasor(rng.uniform(0, 2 * np.pi, len(starts)) * rng.integers(2))
    gains *= np.exp(rng.choice([0, 0.5]) * wander(rng, len(starts), log_uniform(rng, 1, 30)))
    return smoothed(shape, band * log_uniform(rng, 0.25, 2)) * gains[number]


def mode_s(rng: Generator) -> np.ndarray:
    """The chips of one transponder's message."""
    return np.concatenate([_ADS_B_PREAMBLE, line_codes.manchester(rng, int(rng.choice([112, 224])))])


def lone_reply(rng: Generator, n: int, band: float) -> np.ndarray:
    """A box with one or two of a transponder's messages, which is far fewer than `n` samples.

    Such receivers often take barely one sample a chip, which flattens the pulses that straddle two samples.
    """
    rate = band / log_uniform(rng, 0.6, 3.5)
    parts = [np.zeros(int(BURST_MARGIN * rate) + 1)]
    for _ in range(one_of(rng, {1: 4, 2: 1})):
        parts += [np.zeros(int(log_uniform(rng, 1, 30))), decibels(rng, -6, 0) * mode_s(rng)]
    chips = np.concatenate([*parts, parts[1], parts[0]])
    count = int((len(chips) - 2) / rate)
    if rng.random() < 0.5:
        step = one_of(rng, {1.0: 2, 1 / 1.2: 1})
        edges = rng.random() + step * np.arange(int(count * rate / step) + 1)
        samples = np.diff(np.interp(edges, np.arange(len(chips)), chips.cumsum()))
        on = fft.irfft(fft.rfft(samples), count)
    else:
        on = smoothed(held(chips, count, rate), rate * log_uniform(rng, 0.4, 4))
    return on * phasor(2 * np.pi * rng.normal(0, 0.05) * rate * np.arange(count))


def noise(rng: Generator, n: int, band: float) -> np.ndarray:
    """Gaussian noise, flat with sharp edges or with none, and steady, flickering or in crashes."""
    cycles = np.abs(fft.fftfreq(n).astype(np.float32)) / np.float32(band / 2)
    order = one_of(rng, {log_uniform(rng, 8, 60): 5, log_uniform(rng, 1, 8): 3, 0.0: 1})
    iq = fft.ifft(
        complex_normal(rng, (1, n))[0]
        / np.sqrt(1 + np.minimum(cycles, 2 ** (30 / (order + 1))) ** (2 * order))
    )
    style = one_of(rng, {"steady": 7, "flickering": 1.5, "crashes": 1.5})
    if style == "flickering":
        iq *= np.exp(rng.uniform(0.2, 0.9) * wander(rng, n, n * band * log_uniform(rng, 0.01, 0.5)))
    elif style == "crashes":
        strokes = np.zeros(n, np.float32)
        strokes[rng.integers(n // 8, size=1)] = 2
        places = rng.integers(n, size=int(log_uniform(rng, 1, 30)))
        strokes[places] = rng.pareto(2, len(places)) + 0.3
        iq *= smoothed(strokes, band * log_uniform(rng, 0.002, 0.05), causal=True)
    return iq


def _transponders(rng: Generator, n: int, band: float) -> np.ndarray:
    """Pulse-position messages of 56 or 112 bits, each from another aircraft."""
    messages: list[np.ndarray] = []
    rate, gains, offsets = band / log_uniform(rng, 0.7, 3), [], []
    silence = log_uniform(rng, 8, 1500)
    while sum(len(message) for message in messages) < n * rate + 2:
        messages.append(np.concatenate([mode_s(rng), np.zeros(int(rng.exponential(silence)), bool)]))
        gains.append(decibels(rng, -14, 0))
        offsets.append(rng.normal(0, 0.04) * rate)
    lengths = [len(message) for message in messages]
    on = held(np.concatenate(messages) * np.repeat(gains, lengths), n, rate)
    return on * frequency_modulate(held(np.repeat(offsets, lengths), n, rate))
