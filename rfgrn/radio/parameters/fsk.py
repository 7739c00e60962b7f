"""Frequency-shift keying: its symbol rate, its tones and its symbols.

Each symbol's frequency is the phase that it gains, as in a limiter-discriminator with integrate-and-dump. The
tones are the evenly spaced levels that fit those frequencies best, once the spill between symbols is undone.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from rfgrn.radio.detection.spectra import power_of
from rfgrn.radio.dsp import median, phasor, quantile
from rfgrn.radio.parameters.clock import (
    FEWEST_SYMBOLS,
    TINY,
    Decisions,
    centred,
    is_on,
    peak_times,
    smoothed,
    symbol_rate,
)
from rfgrn.radio.parameters.excerpts import peak_place
from rfgrn.radio.parameters.measurement import Measurement, agreed
from rfgrn.radio.parameters.pulses import Runs, runs_of, unit_interval, unit_levels

# The r.m.s. distance of symbols from their tones, in shifts. Frequencies that ignore the tones give 1/√12,
# and four tones that are taken for two give 1/4. Past the worst, wrong decisions bias the shift.
_WORST_MISFIT, _CLEAN_MISFIT = 0.21, 0.12
_MOST_TONES = 64
_SPILLS = (
    0.0,
    0.025,
    0.05,
)  # that are tried for many tones, where a small share of a long step is a whole tone
_MOST_LINES = 7  # that are tried as the symbol rate
_USES = 20  # symbols for each tone, before a count that is no power of two is believed
_MOST_SYMBOLS = 1024  # of a frame, that the tones are fitted to
_TWO_TONES = 6.0  # standard deviations between the levels of a frequency that has only two
_SLICEABLE = 1 / 8  # symbols a tuned sample, under which single runs can be timed
_ORTHOGONAL = 0.75  # from about this modulation index, a filter for each tone beats the discriminator
_NARROW = 0.17  # cycles a tuned sample at half power, which is half of the signal's band
_AUDIO_EDGE = 0.1  # of the peak of the audio's spectrum, at the ends of the keyed tones' band
# The frequency's variance, weighted by the power, over its plain variance. Gaussian noise gives under this.
_STEERED = 0.5
_FADE = 33  # tuned samples; a slower change of the power is fading
_FINEST_INDEX = 0.4  # of a count of tones that is no power of two; such modes space them by the rate or half
_SWINGING = 0.35  # of the frequency's variance; Bell 202's tones anticorrelate by 0.7
_ONE_TONE = 0.7  # a frequency that is still so well correlated many periods later carries no data
_SUBCARRIER = 1.1  # symbol rates; a Manchester code is keyed tones too, with their middle at 0.75
_DRIFT_SYMBOLS = 512  # over which the carrier's drift is taken as linear


class _Tones(NamedTuple):
    """Evenly spaced tones, fitted to a run of symbols."""

    levels: int
    misfit: float
    symbols: np.ndarray  # 0 for the lowest tone


def fsk_rate(frames: np.ndarray, slowest: float = 0.0) -> float | None:
    """The symbol rate of tuned frames of FSK, of shape (n_frames, length), in symbols a sample."""
    turns = _turns(frames)
    weights, scale = _trust(frames), 1 if slowest else _scale(turns)
    signals = []
    for width in {scale, max(scale // 3, 1)}:
        frequency = centred(_frequency(turns, width), weights)
        signals.append(_edges(frequency, width))
    signals.append(np.abs(frequency))
    return (
        symbol_rate(centred(np.stack(signals), weights), slowest=slowest)
        or _four_level_rate(frequency, weights, max(slowest, 0.1))
        or _narrow_rate(frames, weights, max(slowest, 0.1))
    )


def measure_fsk(frames: np.ndarray) -> Measurement:
    """The symbol rate, tones, shift and modulation index of tuned frames, of shape (n_frames, length)."""
    if (
        _swings(frames)
        and (audio := measure_audio_fsk(frames[len(frames) // 2], above=_SUBCARRIER)).symbol_rate
    ):
        return audio
    return _measure_tones(frames)


def _measure_tones(frames: np.ndarray) -> Measurement:
    rate = fsk_rate(frames)
    count, shift, misfit = _levels_and_shift(frames, rate) if rate else (None, None, 1.0)
    if count in (None, 2) and not (rate and rate > _SLICEABLE):
        frame = frames[len(frames) // 2]
        runs = _two_tone_runs(frame)
        unit = runs and unit_interval(runs)
        if runs and unit and not (rate and abs(rate * unit - 1) < 0.03 and misfit < _WORST_MISFIT):
            shift = _shift_of_runs(frame, runs)
            index = shift and shift * unit
            return Measurement.of(1 / unit, levels=2, shift=shift, modulation_index=index)
    if rate and misfit > _CLEAN_MISFIT:
        # Time slots and repeated headers make lines under the symbol rate, so the tones decide among them.
        lines = [rate]
        while len(lines) < _MOST_LINES and (line := fsk_rate(frames, max(1.04 * lines[-1], _SLICEABLE))):
            lines.append(line)
            if (tones := _levels_and_shift(frames, line))[2] < 0.9 * misfit:
                rate, (count, shift, misfit) = line, tones
        if not count and (len(lines) > 1 or rate < 1 / (3 * _MOST_TONES)):
            return Measurement()
    if rate and count and count.bit_count() > 1 and (shift or 0) < _FINEST_INDEX * rate:
        return Measurement()  # a periodic frequency has a few values too, at a harmonic of its period
    return Measurement.of(rate, levels=count, shift=shift, modulation_index=rate and shift and shift / rate)


def may_be_fsk(frames: np.ndarray) -> bool:
    """False for tuned frames of PSK, OOK or one steady tone on FM, whose frequencies have levels too."""
    for frame in frames[[len(frames) // 2, -1]]:
        correlation = _correlation(_turns(frame[None]))
        if min(-correlation.min(), correlation[len(correlation) // 2 :].max()) <= _ONE_TONE * correlation[0]:
            return _is_steered(frames)
    return False


def measure_audio_fsk(frame: np.ndarray, *, above: float = 0.0) -> Measurement:
    """`measure_fsk` of the audio that a tuned frame of FM carries, tuned in turn to its own band.

    With `above`, the audio must have clear tones, whose middle lies over so many symbol rates.
    """
    audio = centred(np.angle(_turns(frame)), _trust(frame))
    spectrum = fft.rfft(audio)
    level = np.square(smoothed(np.abs(spectrum), len(spectrum) // 64))  # in which idling's lines weigh little
    low, high = np.flatnonzero(level >= _AUDIO_EDGE * level.max())[[0, -1]]
    band = spectrum[max(low - (high - low) // 4, 1) : high + (high - low) // 4 + 1]
    if len(band) < FEWEST_SYMBOLS:
        return Measurement()
    size = fft.next_fast_len(2 * len(band))
    tuned = fft.ifft(np.roll(np.pad(band, (0, size - len(band))), -(len(band) // 2)))
    found = _measure_tones(tuned[None]).before_tuning(len(audio) / size)
    is_above = "shift" in found.values and (low + high) / 2 / len(audio) > above * (found.symbol_rate or 0)
    return found if is_above or not above else Measurement()


def demodulate_fsk(frame: np.ndarray, measurement: Measurement) -> Decisions | None:
    """The time and the tone of each symbol, from 0 for the lowest."""
    rate, values = measurement.symbol_rate, measurement.values
    if not rate or "levels" not in values:
        return None
    count, shift = int(values["levels"]), float(values.get("shift", 0))
    edges, frequencies, on = _symbol_frequencies(frame, rate)
    if on.sum() < FEWEST_SYMBOLS:
        return None
    if count == 2 and rate < _SLICEABLE:
        is_clocked = (
            _fit_tones(frequencies[on], 2, _first_guess(frequencies[on], 2)).misfit < _CLEAN_MISFIT / 2
        )
        if not is_clocked and (runs := _two_tone_runs(frame)):
            return unit_levels(runs, rate)
    symbols, lowest = np.zeros(len(on), int), np.zeros(len(on))
    for span in np.array_split(np.flatnonzero(on), max(on.sum() // _DRIFT_SYMBOLS, 1)):
        symbols[span] = _fit_tones(
            frequencies[span], count, _first_guess(frequencies[span], count, shift)
        ).symbols
        rest = frequencies[span] - shift * symbols[span]
        lowest[span] = np.polynomial.Polynomial.fit(span, rest, 1)(span)
    if shift > _ORTHOGONAL * rate:
        lowest = np.interp(np.arange(len(on)), np.flatnonzero(on), lowest[on])
        symbols = _strongest_tones(frame, edges, lowest, shift, count)
    first, last = np.flatnonzero(on)[[0, -1]]
    return Decisions((edges[:-1] + 0.5 / rate)[first : last + 1], symbols[first : last + 1])


def _turns(frames: np.ndarray) -> np.ndarray:
    """Each sample times the conjugate of the one before, whose phase is the frequency between them."""
    turns = np.zeros_like(frames)
    turns[..., 1:] = frames[..., 1:] * frames[..., :-1].conj()
    return turns


def _is_steered(frames: np.ndarray) -> bool:
    """Whether the frequency moves while the signal is strong. PSK's and OOK's jumps where it is weakest."""
    turns = _turns(frames[len(frames) // 2])
    strength, on = np.abs(turns), _trust(frames[len(frames) // 2]) > 0
    strength /= smoothed(strength, _FADE) + TINY
    swings = np.square(np.angle(turns * turns.sum().conjugate()))
    return bool((swings * strength)[on].sum() * on.sum() > _STEERED * strength[on].sum() * swings[on].sum())


def _swings(frames: np.ndarray) -> bool:
    """Whether the frequency swings to and fro, as a subcarrier makes it do and random symbols do not."""
    correlation = _correlation(_turns(frames[len(frames) // 2][None]))
    return bool(correlation.min() < -_SWINGING * correlation[0])


def _trust(frames: np.ndarray) -> np.ndarray:
    return is_on(power_of(frames), 9).astype(np.float32)


def _frequency(turns: np.ndarray, width: int) -> np.ndarray:
    """The mean frequency of `width` samples, in radians a sample. Averaging first avoids clicks."""
    return np.arctan2(smoothed(turns.imag.copy(), width), smoothed(turns.real.copy(), width))


def _edges(frequency: np.ndarray, width: int) -> np.ndarray:
    """A timing signal that peaks between symbols: how much the frequency changes over `width` samples."""
    lag, edges = (width + 1) // 2, np.zeros_like(frequency)
    edges[..., lag:-lag] = np.abs(frequency[..., 2 * lag :] - frequency[..., : -2 * lag])
    return edges


def _correlation(turns: np.ndarray) -> np.ndarray:
    """The frequency's autocorrelation, at lags up to a sixteenth of a frame."""
    slope = turns.imag[:2] - turns.imag[:2].mean(-1, keepdims=True)
    size = fft.next_fast_len(slope.shape[1] * 9 // 8, real=True)
    return fft.irfft(power_of(fft.rfft(slope, size)).sum(0), size)[: slope.shape[1] // 16 + 4]


def _scale(turns: np.ndarray) -> int:
    """About half a symbol, and odd: the lag at which the frequency's autocorrelation has halved."""
    correlation = _correlation(turns)
    if correlation[3] < 0.15 * correlation[0]:  # noise alone is not correlated that far
        return 1
    return int(np.argmax(correlation[3:] < correlation[3] / 2) + 1) | 1


def _four_level_rate(frequency: np.ndarray, weights: np.ndarray, slowest: float) -> float | None:
    """The rate at which the frequency returns to four levels, which shows in a short, filtered burst."""
    spread = np.sqrt(np.square(frequency).sum() / (weights.sum() + TINY)) + TINY
    inner = (
        spread / np.sqrt(5, dtype=np.float32) * np.array([0.85, 0.95, 1.05, 1.15], np.float32)[:, None, None]
    )
    return symbol_rate(centred(np.cos(np.pi * frequency / inner), weights), slowest=slowest)


def _narrow_rate(frames: np.ndarray, weights: np.ndarray, slowest: float) -> float | None:
    """The rate of narrow FSK in noise, from a delay-and-multiply discriminator behind a Gaussian filter."""
    gain = np.exp2(-2 * np.square(fft.fftfreq(frames.shape[1]) / _NARROW), dtype=np.float32)
    slope = centred(_turns(fft.ifft(fft.fft(frames) * gain)).imag, weights)
    signals = np.square([slope, np.diff(slope, prepend=slope[:, :1])])
    return symbol_rate(centred(signals, weights), slowest=slowest)


def _symbol_frequencies(frame: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times between symbols, each symbol's frequency in cycles a sample, and whether it was sent."""
    turns, weights, width = _turns(frame), _trust(frame), int(0.5 / rate) | 1
    signal = centred(_edges(centred(_frequency(turns, width), weights), width), weights)
    edges, time = peak_times(signal, rate) - 0.5, np.arange(len(frame))
    phase = np.interp(edges, time, np.cumsum(np.angle(turns), dtype=float))
    sent = np.diff(np.interp(edges, time, np.cumsum(weights, dtype=float))) * rate > 0.9
    return edges, np.diff(phase) * rate / (2 * np.pi), sent


def _levels_and_shift(frames: np.ndarray, rate: float) -> tuple[int | None, float | None, float]:
    """The number of tones, their shift and the misfit, from the halves of up to three frames."""
    counts: list[int | None] = []
    shifts: list[float | None] = []
    misfits = []
    for frame in frames[len(frames) // 4 :: max(len(frames) // 3, 1)][:3]:
        _, frequencies, on = _symbol_frequencies(frame[: int(_MOST_SYMBOLS / rate)], rate)
        frequencies = frequencies[on]
        tones = _best_tones(frequencies / rate) if len(frequencies) >= 2 * FEWEST_SYMBOLS else None
        if tones is None or not _has_single_symbols(tones.symbols):
            counts += [None, None]
            shifts += [None, None]
            continue
        misfits.append(tones.misfit)
        whole_bits = 1 << (tones.levels - 1).bit_length()  # the outermost of many tones may go unused
        if tones.levels > 0.9 * whole_bits:
            counts += [whole_bits] * 2
        else:
            counts += [tones.levels if len(frequencies) > _USES * tones.levels else None] * 2
        shifts += _shifts(frequencies, tones.symbols) if tones.misfit < _WORST_MISFIT else [None, None]
        if len(misfits) == 2 and counts[0] == counts[-1] and agreed(shifts, share=0.05):
            break
    count = agreed(counts)
    return (int(count), agreed(shifts, share=0.07), min(misfits)) if count else (None, None, 1.0)


def _has_single_symbols(symbols: np.ndarray) -> bool:
    """Whether runs of one symbol are common. At a multiple of the symbol rate the tones fit, but none is."""
    lengths = np.diff(np.flatnonzero(np.diff(symbols)))
    return bool(np.count_nonzero(lengths == 1) > 0.2 * len(lengths))


def _best_tones(frequencies: np.ndarray) -> _Tones | None:
    """The fewest tones that fit cleanly, or else those that fit best, if they fit at all.

    `frequencies` are in symbol rates. Narrow FSK in noise fits badly, but has room for only a few tones.
    """
    fits = []
    for count in (2, 4):
        fits.append(_fit_tones(frequencies, count, _first_guess(frequencies, count)))
        if fits[-1].misfit < _CLEAN_MISFIT:
            return fits[-1]
    for spill in _SPILLS:
        if (places := _comb(_sharpened(frequencies, spill))) is not None:
            fits.append(_fit_tones(frequencies, round(places.max()) + 1, places))
            if fits[-1].misfit < _CLEAN_MISFIT:
                break
    best = min(fits, key=lambda tones: tones.misfit)
    used = np.count_nonzero(np.bincount(best.symbols))
    is_fit = best.misfit < max(
        _WORST_MISFIT, (0.25 - 0.4 / len(frequencies) ** 0.5) * (frequencies.std() < 0.5)
    )
    return best if is_fit and used > 0.75 * best.levels else None


def _sharpened(frequencies: np.ndarray, spill: float) -> np.ndarray:
    """The frequencies without the share `spill` that each takes from each neighbour."""
    return np.convolve(
        np.pad(frequencies, 1, "edge"), np.array([-spill, 1, -spill]) / (1 - 2 * spill), "valid"
    )


def _first_guess(frequencies: np.ndarray, count: int, shift: float = 0.0) -> np.ndarray:
    """Each symbol's place among `count` tones, as a fraction, if they are used about equally."""
    if count > 4 and shift:
        choices = (_sharpened(frequencies, spill) / shift for spill in _SPILLS)
        places = max(choices, key=lambda places: abs(np.exp(2j * np.pi * places).sum()))
        places = places - np.angle(np.exp(2j * np.pi * places).sum()) / (2 * np.pi)
        starts = np.arange(round(places.min()), round(places.max()) + 1)
        held = [np.count_nonzero(np.abs(places - start - (count - 1) / 2) < count / 2) for start in starts]
        return places - starts[np.argmax(held)]
    low, high = quantile(frequencies, 0.1), quantile(frequencies, 0.9)
    return (frequencies - low) * ((count - 1) / (high - low + TINY))


def _comb(frequencies: np.ndarray) -> np.ndarray | None:
    """Each symbol's place among many tones, from the line in the frequencies' characteristic function."""
    low, high, bins = quantile(frequencies, 0.02), quantile(frequencies, 0.98), 8 * _MOST_TONES
    places = (frequencies - low) / (high - low + TINY)
    histogram = np.bincount((places[(places >= 0) & (places <= 1)] * bins).astype(int))
    power = power_of(fft.rfft(histogram, 8 * bins))[: 8 * (_MOST_TONES + 2)]
    peak = 14 + int(power[14:].argmax())
    if power[peak] < np.log(_MOST_TONES / 1e-3) * len(places):  # Rayleigh's test
        return None
    places *= peak_place(np.sqrt(power), peak) / 8
    places -= np.angle(np.exp(2j * np.pi * places).sum()) / (2 * np.pi)
    nearest = np.rint(places).astype(int)
    uses = np.bincount(nearest - nearest.min())
    used = np.flatnonzero(uses > 0.2 * median(uses[uses > 0])) + nearest.min()  # clicks make a few strays
    return np.clip(places, used[0], used[-1]) - used[0] if len(used) > 4 else None


def _design(values: np.ndarray, reach: int = 1) -> np.ndarray:
    """A constant, a drift, and each zero-mean value and the sums of its neighbours: (reach + 3, n)."""
    design = np.zeros((reach + 3, len(values)))
    design[0], design[1], design[2] = 1, np.arange(len(values)) / len(values) - 0.5, values
    for lag in range(1, reach + 1):
        design[2 + lag, lag:] += values[:-lag]
        design[2 + lag, :-lag] += values[lag:]
    return design


def _fit_tones(frequencies: np.ndarray, count: int, places: np.ndarray) -> _Tones:
    """Decisions from a three-tap equaliser that learns from them, starting at `places`."""
    design = _design((frequencies - frequencies.mean()) / (frequencies.std() + TINY))
    solve = np.linalg.solve(design @ design.T + 1e-3 * np.eye(4), design)
    for _ in range(4):
        symbols = np.rint(places).clip(0, count - 1)
        places = (solve @ symbols) @ design
    deviations = symbols - symbols.mean()
    gain = (places @ deviations + TINY) / (deviations @ deviations + TINY)  # least squares shrink the levels
    errors = np.minimum(np.abs((places - symbols.mean()) / gain - deviations), 0.5)
    misfit = float(np.sqrt(np.square(errors).mean())) if deviations.any() else 1.0
    return _Tones(count, misfit, symbols.astype(int))


def _shifts(frequencies: np.ndarray, symbols: np.ndarray) -> list[float | None]:
    """The shift in each of two interleaved parts: the frequency pulse's area, with its spill to each side."""
    design, shifts = _design(symbols - symbols.mean(), 2), list[float | None]()
    part = np.arange(len(symbols)) // 4 % 2 == 0
    for chosen in (part, ~part):
        rows, wanted = design[:, chosen], frequencies[chosen]
        for _ in range(2):
            taps = np.linalg.solve(rows @ rows.T + np.diag([0, 0.01, 0, 1, 4]), rows @ wanted)
            errors = np.abs(wanted - taps @ rows)
            usual = errors <= 5 * median(errors)
            rows, wanted = rows[:, usual], wanted[usual]
        shifts.append(float(taps[2] + 2 * taps[3:].sum()))
    return shifts


def _strongest_tones(
    frame: np.ndarray, edges: np.ndarray, lowest: np.ndarray, shift: float, count: int
) -> np.ndarray:
    """Noncoherent detection: the tone whose matched filter has the most energy in each symbol."""
    time = np.arange(len(frame))
    turns = np.cumsum(np.interp(time, edges[:-1], lowest))
    mixed, step = frame * phasor(-2 * np.pi * (turns % 1)), phasor(-2 * np.pi * (shift * time % 1))
    energies = []
    for _ in range(count):
        energies.append(power_of(np.diff(np.interp(edges, time + 0.5, np.cumsum(mixed, dtype=complex)))))
        mixed *= step
    return np.argmax(energies, axis=0)


def _two_tone_runs(frame: np.ndarray) -> Runs | None:
    """The runs of each tone, for start-stop and pulse-coded keying, which have no steady clock."""
    turns = _turns(frame)
    return runs_of(_frequency(turns, max(_scale(turns[None]) // 2, 1) | 1), _TWO_TONES)


def _shift_of_runs(frame: np.ndarray, runs: Runs) -> float | None:
    """The distance between the frequencies in the middle halves of neighbouring runs."""
    phase, lengths = np.cumsum(np.angle(_turns(frame)), dtype=float), runs.lengths
    early, late = (
        np.interp(runs.edges[:-1] + lengths * at, np.arange(len(frame)), phase) for at in (0.25, 0.75)
    )
    steps = np.abs(np.diff((late - early) / (np.pi * lengths)))
    return agreed(map(median, np.array_split(steps, 2)), share=0.07)
