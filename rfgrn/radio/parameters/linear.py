"""PSK, QAM and PAM: their symbol rate, roll-off, error vector magnitude and symbols."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import map_coordinates, median_filter

from rfgrn.radio.detection.spectra import power_of
from rfgrn.radio.dsp import phasor
from rfgrn.radio.parameters.clock import (
    FEWEST_SYMBOLS,
    TINY,
    Decisions,
    centred,
    is_on,
    peak_times,
    prominence_of,
    smoothed,
    symbol_rate,
    tone,
    tracked_phase,
)
from rfgrn.radio.parameters.excerpts import peak_place
from rfgrn.radio.parameters.measurement import Measurement, agreed
from rfgrn.radio.synthesis.constellations import apsk, ask, cross_qam, pam, psk, square_qam


def _apsk(counts: tuple[int, ...], turns: tuple[float, ...], *radii: tuple[float, ...]) -> list[np.ndarray]:
    """Each set of rings as the generator has it, and turned by `turns` of their spacing, as in DVB-S2."""
    dvb = np.exp(2j * np.pi * np.divide(turns, counts)).astype(np.complex64).repeat(counts)
    return [apsk(counts, (1, *outer)) * turn for outer in radii for turn in (dvb, 1)]


# The alphabets that a class may have. The one that fits the symbols is taken.
_ALPHABETS = {
    **{name: [psk(2)] for name in ("BPSK", "pi/2-BPSK")},
    **{name: [psk(4)] for name in ("QPSK", "pi/4-DQPSK")},
    **{f"{order}PSK": [psk(order)] for order in (8, 16, 32)},
    **{f"QAM{order}": [square_qam(order)] for order in (16, 64, 256)},
    **{f"QAM{order}": [cross_qam(order)] for order in (32, 128)},
    **{f"{order}ASK": [ask(order)] for order in (4, 8)},
    **{f"PAM{order}": [pam(order), ask(order)] for order in (4, 8)},
    "DSSS": [psk(2), psk(4)],
    "APSK16": _apsk((4, 12), (0, 0.5), (2.57,), (2.75,), (2.85,), (3.15,)),
    "APSK32": _apsk((4, 12, 16), (0, 0.5, 0.5), (2.54, 4.33), (2.72, 4.87), (2.84, 5.27)),
    "APSK64": [
        *_apsk((4, 12, 20, 28), (0, 0.5, 0, 0.5), (2.4, 4.3, 7)),
        apsk((8, 16, 20, 20), (1, 2.2, 3.6, 5.2)),
        apsk((16, 16, 16, 16), (1, 1.88, 2.72, 3.95)),
    ],
}
_ROTATIONS = {"pi/2-BPSK": 1 / 4, "pi/4-DQPSK": 1 / 8}  # of the alphabet, in turns a symbol

_SLOWEST = 1 / 128  # symbols a tuned sample; square pulses are many times as wide as their rate
_SLOWEST_SHAPED = 0.14  # and root-raised-cosine pulses are at most twice as wide
_GROUPS = 48  # of a periodogram's bins, whose medians are free of lines
_STEADY_SYMBOLS = 512  # over which a drifting carrier's frequency is taken as constant
_ROLL_OFFS = np.arange(0.02, 1.01, 0.02)
_HALF_POWER_WIDTHS = np.linspace(0.88, 1.12, 13)  # in symbol rates; root-raised-cosine pulses have 1
_BINS = 80  # of the spectrum, to a symbol rate
_FEWEST_FOR_ROLL_OFF = 200  # symbols; the error's standard deviation is about 0.6 over their number's root
_USUAL_ROLL_OFF = 0.5  # of the matched filter where none was measured; the equaliser makes up for it
_MOST_LINES = 12  # that are tried as the chip rate
_CLEAN_CHIPS_DB = -9.0  # EVM; BPSK read at the wrong times has about -5
_EVM_SYMBOLS = 640
_TAPS = 9  # of the equaliser, half a symbol apart
_LOCKED = 0.7  # the most error power, over that of the same symbols at random phases


class _Received(NamedTuple):
    """The symbols of a frame, after equalisation and carrier recovery."""

    times: np.ndarray
    values: np.ndarray  # at the alphabet's scale
    on: np.ndarray
    alphabet: np.ndarray
    symbols: np.ndarray  # places in the alphabet


def linear_rate(frames: np.ndarray) -> float | None:
    """The symbol rate of tuned frames, of shape (n_frames, length), in symbols a sample."""
    power = power_of(frames)
    weights = is_on(power, 48).astype(np.float32)
    speed = power_of(np.diff(frames, prepend=frames[:, :1]))
    slowest = _slowest_rate(fft.fftshift(power_of(fft.fft(frames[:2])).sum(0)))
    signals = centred(np.stack([speed, power]), weights)
    if rate := symbol_rate(signals, slowest=slowest):
        # A pulse that returns to zero has two slopes, but one peak of power.
        half, whole = (power_of(signals[1] @ tone(-line, frames.shape[1])).sum() for line in (rate / 2, rate))
        lower = symbol_rate(signals[1:], slowest=slowest) if half > 4 * whole else None
        return lower if lower and abs(2 * lower / rate - 1) < 0.01 else rate
    # A short burst of PSK with little excess bandwidth shows best how its magnitude returns to one level.
    level = (power * weights).sum() / (weights.sum() + TINY) + TINY
    return symbol_rate(centred(np.abs(np.sqrt(power / level) - 1)[None] ** 0.5, weights), slowest=0.1)


def measure_linear(frames: np.ndarray, label: str) -> Measurement:
    """The symbol rate, roll-off and EVM of tuned frames, of shape (n_frames, length)."""
    rate = _staggered_rate(frames) if label == "OQPSK" else linear_rate(frames)
    if rate is None:
        return Measurement()
    return _measure_chips(frames, rate) if label == "DSSS" else _measure_at(frames, rate, label)


def _measure_chips(frames: np.ndarray, line: float) -> Measurement:
    """A short spreading code makes a comb of lines. The chip rate is the highest that gives clean chips.

    Square chips are as clean at a multiple of their rate, so that must be cleaner to count.
    """
    lines, speed = [line / 2, line], power_of(np.diff(frames, prepend=frames[:, :1]))
    signal = (speed - speed.mean(1, keepdims=True))[None]
    while len(lines) < _MOST_LINES and (higher := symbol_rate(signal, slowest=1.04 * lines[-1])):
        lines.append(higher)
    best, best_db = Measurement(), 0.0
    for rate in lines:
        found = _measure_at(frames, rate, "DSSS")
        ratio, evm_db = rate / (best.symbol_rate or rate), float(found.values.get("evm_db", 0))
        is_multiple = abs(ratio - round(ratio)) < 0.01
        if evm_db < min(best_db + (-3 if is_multiple else 3), _CLEAN_CHIPS_DB):
            best, best_db = found, evm_db
    return best


def _measure_at(frames: np.ndarray, rate: float, label: str) -> Measurement:
    roll_off, middle = _roll_off(frames, rate), frames[len(frames) // 2]
    first = max(len(middle) - int(_EVM_SYMBOLS / rate), 0) // 2
    received = _receive(middle[first : len(middle) - first], rate, label, roll_off)
    return Measurement.of(rate, roll_off=roll_off, evm_db=received and _evm_db(received))


def demodulate_linear(frame: np.ndarray, label: str, measurement: Measurement) -> Decisions | None:
    """The time of each symbol and its place in the alphabet. None if the carrier is not held."""
    rate, roll_off = measurement.symbol_rate, float(measurement.values.get("roll_off", 0))
    received = _receive(frame, rate, label, roll_off) if rate else None
    if received is None or not _is_locked(received):
        return None
    first, last = np.flatnonzero(received.on)[[0, -1]]
    return Decisions(received.times[first : last + 1], received.symbols[first : last + 1], received.alphabet)


def _slowest_rate(periodogram: np.ndarray) -> float:
    """No symbol rate is far under the width of the spectrum, but repeated data makes lines there.

    A tone or unscrambled data narrows the top, so the width at a tenth of it counts too, without its lines.
    """
    spectrum = smoothed(periodogram, len(periodogram) // 24)
    slowest = 0.8 * np.mean(spectrum > 0.5 * spectrum.max()).item()
    if (each := len(periodogram) // _GROUPS) >= 16:
        levels = np.median(periodogram[: each * _GROUPS].reshape(_GROUPS, each), axis=1)
        floor = levels[_GROUPS // 3 - 1 : 1 - _GROUPS // 3].min()  # within the tuner's passband
        slowest = max(slowest, 0.4 * np.mean(levels > max(0.1 * levels.max(), 3 * floor)).item())
    return min(max(slowest, _SLOWEST), _SLOWEST_SHAPED)


def _staggered_lines(frame: np.ndarray) -> tuple[float, float] | None:
    """The two lines in the square of OQPSK, which lie a symbol rate to each side of twice its carrier."""
    size = fft.next_fast_len(2 * len(frame))
    power = fft.fftshift(power_of(fft.fft(np.square(frame), size)))
    prominence, guard = prominence_of(power, min(192, size // 8)), int(_SLOWEST * size) + 1
    below = int(prominence[: size // 2 - guard].argmax())
    above = size // 2 + guard + int(prominence[size // 2 + guard :].argmax())
    if min(prominence[below], prominence[above]) < np.log(
        size / 0.03
    ):  # an exponential's tail, on both sides
        return None
    low, high = ((peak_place(np.sqrt(power), at) - size // 2) / size for at in (below, above))
    return low, high


def _staggered_rate(frames: np.ndarray) -> float | None:
    parts = frames if len(frames) > 1 else np.array_split(frames[0], 2)
    return agreed((lines and (lines[1] - lines[0]) / 2 for lines in map(_staggered_lines, parts)), share=0.01)


def _spectrum(frames: np.ndarray, rate: float) -> tuple[np.ndarray, float]:
    """The periodogram's running sum from -0.5 cycles a sample, and the middle of the signal's band."""
    power = fft.fftshift(power_of(fft.fft(frames, fft.next_fast_len(frames.shape[1]))).sum(0))
    total, size = np.concatenate([[0], np.cumsum(power, dtype=float)]), len(power)
    offsets = np.linspace(-0.15, 0.15, 61) * rate
    ends = (offsets[:, None] + rate * np.array([-0.52, -0.4, 0.4, 0.52]) + 0.5) * size + 0.5
    sums = np.interp(ends, np.arange(size + 1), total)
    balance = (sums[:, 1] - sums[:, 0]) - (sums[:, 3] - sums[:, 2])  # between the two skirts
    return total, float(offsets[np.cumsum(balance).argmin()])


@cache
def _raised_cosines() -> np.ndarray:
    """The spectrum for each roll-off and half-power width, out to 0.8 symbol rates: (50, 13, n_bins)."""
    frequency = (np.arange(int(0.8 * _BINS)) + 0.5) / _BINS / _HALF_POWER_WIDTHS[:, None]
    return _root_raised_cosine(frequency, _ROLL_OFFS[:, None, None]).astype(np.float32) ** 2


def _root_raised_cosine(frequency: np.ndarray, roll_off: float | np.ndarray) -> np.ndarray:
    """The gain at frequencies in symbol rates."""
    return np.cos(np.pi / 2 * np.clip((np.abs(frequency) - 0.5) / roll_off + 0.5, 0, 1))


def _roll_off(frames: np.ndarray, rate: float) -> float | None:
    if frames.size * rate < _FEWEST_FOR_ROLL_OFF:
        return None
    half = frames.shape[1] // 2
    parts = (frames[::2], frames[1::2]) if len(frames) > 1 else (frames[:, :half], frames[:, half:])
    taper = np.minimum(np.minimum(ramp := np.arange(parts[0].shape[1]), ramp[::-1]) * rate / 8, 1)
    taper = taper.astype(np.float32)
    fits = [_fit_roll_off(part[:, : len(taper)] * taper, rate) for part in parts]
    roll_off, width = agreed((fit[0] for fit in fits), margin=0.1), (fits[0][1] + fits[1][1]) / 2
    # Other pulses are narrower at half power: 0.89 if square, and 0.95 or less if raised cosines.
    return round(roll_off, 2) if roll_off and 0.945 + 0.05 * roll_off < width < 1.08 else None


def _fit_roll_off(frames: np.ndarray, rate: float) -> tuple[float, float]:
    """The roll-off and half-power width of the raised cosine that fits the spectrum, on a floor of noise.

    The spectrum is folded about its middle. The fit stops at its lowest point, where a neighbour may begin.
    """
    (total, middle), shapes = _spectrum(frames, rate), _raised_cosines()
    size, offsets = len(total) - 1, np.arange(shapes.shape[2] + 1) * rate / _BINS
    sums = np.interp((middle + np.stack([offsets, -offsets]) + 0.5) * size + 0.5, np.arange(size + 1), total)
    power = np.diff(sums[0] - sums[1])
    level = smoothed(power, 3)
    stop = _BINS // 2 + 2 + int(level[_BINS // 2 :].argmin())
    if level[_BINS // 2 :].min() > 0.4 * level[: _BINS // 4].mean():  # the band does not end at this rate
        return np.nan, np.nan
    power, shapes = power[:stop] / (level.max() + TINY), shapes[..., :stop].reshape(-1, min(stop, len(power)))
    weights = 1 / np.square(level[:stop] / (level.max() + TINY) + 0.05)  # a periodogram's error is its level
    weights /= weights.sum()
    power -= weights @ power
    covariance = shapes @ (weights * power).astype(np.float32)
    weights = weights.astype(np.float32)
    variance = np.square(shapes) @ weights - np.square(shapes @ weights)
    fit = (covariance / np.sqrt(np.maximum(variance, 1e-9))).reshape(len(_ROLL_OFFS), -1)
    roll_off, width = fit[:, len(_HALF_POWER_WIDTHS) // 2].argmax(), fit.max(0).argmax()
    return float(_ROLL_OFFS[roll_off]), float(_HALF_POWER_WIDTHS[width])


def _receive(frame: np.ndarray, rate: float, label: str, roll_off: float | None) -> _Received | None:
    """Matched filter, timing recovery, carrier recovery and a decision-directed equaliser."""
    if (label not in _ALPHABETS and label != "OQPSK") or len(frame) * rate < 4 * _TAPS:
        return None
    frame = frame * tone(-_spectrum(frame[None], rate)[1], len(frame))
    size = fft.next_fast_len(len(frame) + int(8 / rate))
    gain = _root_raised_cosine(fft.fftfreq(size) / rate, roll_off or _USUAL_ROLL_OFF).astype(np.float32)
    matched = fft.ifft(fft.fft(frame, size) * gain)[: len(frame)]
    if label == "OQPSK":
        return _receive_staggered(matched)
    power = power_of(matched)
    speed = power_of(np.gradient(matched))
    sent = is_on(power, round(24 / rate))
    times = peak_times(centred(-speed, sent.astype(np.float32)), rate)
    on = sent[times.astype(int)]
    if on.sum() < 2 * FEWEST_SYMBOLS:
        return None
    halves = _sampled(matched, np.interp(np.arange(2 * len(times) - 1) / 2, np.arange(len(times)), times))
    halves /= np.sqrt(power_of(halves[::2][on]).mean()) + TINY
    taps = sliding_window_view(np.pad(halves, _TAPS // 2), _TAPS)[::2] * on[:, None]
    solve = np.linalg.solve(taps.conj().T @ taps + 1e-4 * on.sum() * np.eye(_TAPS), taps.conj().T)

    values = taps[:, _TAPS // 2]
    undo = tone(-_ROTATIONS.get(label, 0), len(values))
    alphabet, carrier = _alphabet_and_carrier(values * undo, _ALPHABETS[label])
    undo = undo * carrier.conj()
    for _ in range(3):
        decided = alphabet[nearest(values * undo, alphabet)] * on
        undo = undo * phasor(-tracked_phase(values * undo * decided.conj()))
        values = taps @ (solve @ (decided * undo.conj()))
        values *= np.sqrt(power_of(decided).sum() / (power_of(values).sum() + TINY))
    values = values * undo
    return _Received(times, values, on, alphabet, nearest(values, alphabet))


def _receive_staggered(matched: np.ndarray) -> _Received | None:
    """OQPSK as bits from I and Q in turn. The lines of its square give both the carrier and the timing."""
    if (lines := _staggered_lines(matched)) is None:
        return None
    rate, time = (lines[1] - lines[0]) / 2, np.arange(len(matched))
    below, above = (
        tracked_phase(np.square(matched) * tone(-line, len(time)), round(8 / rate)) + 2 * np.pi * line * time
        for line in lines
    )
    halves = (above - below) / (2 * np.pi)
    count = np.arange(np.ceil(halves[0]), halves[-1])
    times = np.interp(count, halves, time)
    turned = _sampled(matched * phasor(-((above + below) / 4 % (2 * np.pi))), times)
    values = (turned * (-1j) ** (count % 4)).real
    on = is_on(np.square(values), 48)
    values = values / (np.abs(values[on]).mean() + TINY) + 0j
    return _Received(times, values, on, psk(2), (values.real < 0).astype(int))


def _sampled(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Cubic-spline interpolation."""
    return map_coordinates(values, times[None], mode="mirror")


def _alphabet_and_carrier(values: np.ndarray, choices: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The alphabet whose rings fit best, then whose points do for their number; and its carrier."""
    if len(choices) == 1:
        return choices[0], _carrier(values, choices[0])
    some = np.flatnonzero(values)[:1024]
    misfits = [np.square(np.abs(values[some, None]) - np.abs(points)).min(1).sum() for points in choices]
    best = np.flatnonzero(misfits <= 1.001 * np.min(misfits))
    fits = [(choices[at], _carrier(values, choices[at])) for at in best]
    return min(fits, key=lambda fit: _errors((values * fit[1].conj())[some], fit[0]).sum() * len(fit[0]))


def _carrier(values: np.ndarray, alphabet: np.ndarray) -> np.ndarray:
    """The carrier at each symbol, by the M-th power of the phase (Viterbi and Viterbi 1983).

    Each symbol is weighted by the M-th moment of the ring that it lies on. M gives the strongest line.
    """
    radii, ring = np.unique(np.abs(alphabet).round(3), return_inverse=True)
    orders = np.array([1, 2, 4, 8, 12, 16, 28, 32])
    moments = np.exp(1j * orders[:, None] * np.angle(alphabet)) @ (ring[:, None] == np.arange(len(radii)))
    sizes = np.bincount(ring)
    moments *= radii**2 / sizes
    best = int((power_of(moments) @ sizes / orders).argmax())
    order, magnitude = int(orders[best]), np.abs(values)
    weights = np.interp(magnitude, radii, moments[best].conj()) * (magnitude > 0)
    raised = weights * phasor(order * np.angle(values))
    phase = _line_phase(raised)
    phase += tracked_phase(raised * phasor(-phase % (2 * np.pi)))
    carrier = phasor(phase / order % (2 * np.pi))
    if len(radii) == 1 or order <= 4:
        return carrier
    some = (values * carrier.conj())[magnitude > 0][:256]  # the inner rings tell which root is right
    roots = np.exp(2j * np.pi * np.arange(order // 4) / order)
    return carrier * min(roots, key=lambda root: _errors(some / root, alphabet).sum())


def _line_phase(values: np.ndarray) -> np.ndarray:
    """The phase of the strongest line: at one frequency, or at each piece's own if that fits far better."""
    time = np.arange(len(values))
    steady = 2 * np.pi * (cycles := _line_frequency(values)) * time
    if (count := len(values) // _STEADY_SYMBOLS) < 2:
        return steady
    pieces = np.array_split(values * tone(-cycles, len(values)), count)
    track = median_filter([_line_frequency(piece) for piece in pieces], 3, mode="nearest")
    drifting = (
        steady + 2 * np.pi * np.interp(time, (np.arange(count) + 0.5) * len(time) / count, track).cumsum()
    )
    held, followed = (
        power_of(np.add.reduceat(values * phasor(-phase % (2 * np.pi)), time[:: _STEADY_SYMBOLS // 8])).sum()
        for phase in (steady, drifting)
    )
    return drifting if followed > 1.2 * held else steady


def _line_frequency(values: np.ndarray) -> float:
    heights = np.abs(fft.fft(values, fft.next_fast_len(2 * len(values))))
    return (peak_place(heights, int(heights.argmax())) / len(heights) + 0.5) % 1 - 0.5


def nearest(values: np.ndarray, alphabet: np.ndarray) -> np.ndarray:
    """The place of the alphabet's point that is nearest to each value."""
    points = np.stack([alphabet.real, alphabet.imag])
    pairs = values.astype(np.complex64).view(np.float32).reshape(-1, 2)
    return (pairs @ points - power_of(alphabet) / 2).argmax(1)


def _errors(values: np.ndarray, alphabet: np.ndarray) -> np.ndarray:
    return power_of(values - alphabet[nearest(values, alphabet)])


def _is_locked(received: _Received) -> bool:
    """Whether the symbols lie nearer to the alphabet than they would at random phases."""
    values = received.values[received.on]
    spun = values * tone((5**0.5 - 1) / 2, len(values))
    return bool(_errors(values, received.alphabet).sum() < _LOCKED * _errors(spun, received.alphabet).sum())


def _evm_db(received: _Received) -> float | None:
    """The mean error power over the alphabet's, without the symbols that the filters' ends spoil."""
    if not _is_locked(received):
        return None
    errors = power_of(received.values - received.alphabet[received.symbols])[received.on][_TAPS:-_TAPS]
    return agreed((10 * np.log10(half.mean() + TINY) for half in np.array_split(errors, 2)), margin=2.0)
