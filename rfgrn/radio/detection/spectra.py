"""Spectra, waterfalls and sub-band signals of a capture, at any gain and in bounded memory."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from rfgrn.radio.detection.bands import Band, runs
from rfgrn.radio.samples import Samples

MAX_BINS = 1024
MAX_ROWS = 1024
_CHUNK = 1 << 17  # samples transformed at once, to stay in the cache
_THINNED = 1 << 26  # samples; a longer capture gives up 1.5 dB on short bursts, for speed
_LOUDER = 1.35  # five deviations of noise, between the middles of two frames
_PIECE = 1 << 13  # samples in a row, where a long span is only sampled


def read(samples: Samples, start: int, stop: int) -> tuple[np.ndarray, float]:
    """A slice with zeros for what is not finite, and its largest component (1 for silence).

    Dividing by that peak before squaring keeps single precision from overflowing at any gain.
    """
    iq = np.ascontiguousarray(samples[start:stop], np.complex64)
    parts = iq.view(np.float32)
    peak = max(float(parts.max()), -float(parts.min()))
    if not np.isfinite(peak):
        return read(np.where(np.isfinite(iq), iq, 0), 0, len(iq))
    return iq, max(peak, 1e-36)


def noise_ceiling(looks: float, sigmas: float) -> float:
    """What a mean of `looks` independent unit noise powers exceeds as rarely as a normal does `sigmas`.

    This is Wilson and Hilferty's cube-root rule for the gamma distribution.
    """
    return (1 - 1 / (9 * looks) + sigmas / (3 * looks**0.5)) ** 3


def count_looks(frames: float, bins: float) -> float:
    """Independent noise powers in a rectangle of half-overlapping Hann frames and neighbouring bins."""
    return max(0.95 * frames * (bins + 1.1) / 2.1, 1)


@lru_cache(maxsize=32)
def _window(size: int, order: int) -> np.ndarray:
    """sin^order with unit energy, each value twice, for I and Q. Order 2 is Hann's."""
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** order
    return np.repeat(window / np.linalg.norm(window), 2).astype(np.float32)


def frame_powers(iq: np.ndarray, peak: float, size: int, per_row: int, order: int = 2) -> np.ndarray:
    """Periodograms of half-overlapping frames of `iq / peak`, averaged in rows: (n_rows, size).

    White noise gives its power in every bin.
    """
    window = _window(size, order) * np.float32(per_row**-0.5 / peak)
    return _row_powers(_frames(iq, size, per_row) * window, per_row)


def thinned_powers(iq: np.ndarray, peak: float, size: int, per_row: int) -> np.ndarray:
    """`frame_powers` at half the cost, from one frame of each pair.

    That is the first, unless the second is clearly stronger: a brief pulse may lie between two firsts.
    """
    frames, window = _frames(iq, size, per_row), _window(size, 2) * np.float32((per_row / 2) ** -0.5 / peak)
    middles = frames[:, size // 2 : -size // 2]
    with np.errstate(over="ignore"):
        energy = np.vecdot(middles, middles)
        louder = np.flatnonzero(energy[1::2] > _LOUDER * energy[::2])
    windowed = frames[::2] * window
    windowed[louder] = frames[2 * louder + 1] * window
    return _row_powers(windowed, per_row // 2)


def _frames(iq: np.ndarray, size: int, per_row: int) -> np.ndarray:
    """A view of whole rows of half-overlapping frames, as I and Q: (n_frames, 2 * size)."""
    rows = (2 * len(iq) // size - 1) // per_row
    return np.ndarray((rows * per_row, 2 * size), np.float32, iq, strides=(4 * size, 4))


def _row_powers(windowed: np.ndarray, per_row: int) -> np.ndarray:
    parts = fft.fft(windowed.view(np.complex64), overwrite_x=True).view(np.float32)
    parts = parts.reshape(-1, per_row, parts.shape[1])
    squares = np.einsum("rfk,rfk->rk", parts, parts)
    return squares[:, ::2] + squares[:, 1::2]


@dataclass(frozen=True)
class Waterfall:
    """Power over time and frequency in a block of a capture.

    Attributes
    ----------
    power : ndarray of shape (n_rows, n_bins)
        In FFT order, and in multiples of `unit`.
    start, stop : int
        The block's span in the capture.
    per_row, row_length : int
        The frames averaged in each row, and the samples from one row to the next.
    """

    power: np.ndarray
    unit: float
    start: int
    stop: int
    per_row: int
    row_length: int

    def span(self, first: int, last: int) -> tuple[int, int]:
        """The samples of the rows from `first` up to `last`. The end rows reach the block's ends."""
        origin = self.start + self.power.shape[1] // 4
        return (
            origin + int(first) * self.row_length if first > 0 else self.start,
            origin + int(last) * self.row_length if last < len(self.power) else self.stop,
        )

    def calm_span(self, quiet: np.ndarray, bins: np.ndarray, longest: int) -> tuple[int, int]:
        """Up to `longest` samples of the longest stretch in which `bins` stay near their `quiet` level."""
        bins = bins[:: max(len(bins) // 128, 1)]
        level = ndimage.uniform_filter1d(np.minimum(self.power[:, bins] / quiet[bins], 8).mean(1), 3)
        calm = runs(level < 1.3 * noise_ceiling(count_looks(3 * self.per_row, len(bins)), 4))
        rows = max(calm, key=lambda run: run[1] - run[0], default=(0, len(level)))
        return middle(*self.span(*rows), longest)


def middle(start: int, stop: int, longest: int) -> tuple[int, int]:
    """The middle of a span, at most `longest` samples of it."""
    start += max(stop - start - longest, 0) // 2
    return start, min(start + longest, stop)


def make_waterfall(samples: Samples, start: int, stop: int) -> Waterfall:
    """The waterfall of at least 32 samples, with about as many rows as bins."""
    length = stop - start
    size = int(np.clip(2 ** int(np.log2(length) / 2 + 0.5), 16, MAX_BINS))
    hop = size // 2
    per_row = max(2, -(-length // (hop * MAX_ROWS)))
    thinned = len(samples) > _THINNED and per_row >= 8
    per_row += thinned * (per_row % 2)
    row_length = per_row * hop
    end = start + (min(stop + hop, len(samples)) - start - hop) // row_length * row_length
    stride = _CHUNK // row_length * row_length
    power = np.empty(((end - start) // row_length, size), np.float32)
    pieces = []
    for at in range(start, end, stride):
        iq, peak = read(samples, at, min(at + stride, end) + hop)
        rows = power[(at - start) // row_length :][: stride // row_length]
        rows[:] = (thinned_powers if thinned else frame_powers)(iq, peak, size, per_row)
        pieces.append((rows, peak**2))
    unit = max(scale for _, scale in pieces)
    for rows, scale in pieces:
        rows *= np.float32(scale / unit)
    return Waterfall(power, unit, start, stop, per_row // (1 + thinned), row_length)


def mean_spectrum(samples: Samples, start: int, stop: int, size: int, budget: int) -> tuple[np.ndarray, int]:
    """Welch's spectrum of a span, (size,), and its number of frames.

    A span of more than `budget` samples is read in pieces, evenly spread. The window's side lobes fall
    fast, so that a carrier does not hide its sidebands.
    """
    length = stop - start
    if length <= budget:
        piece, count = length, 1
    else:
        piece = min(max(_PIECE, 2 * size), length)
        count = max(budget // piece, 1)
    total, frames = np.zeros(size), 2 * piece // size - 1
    spare = (piece - (frames + 1) * size // 2) // 2
    for at in start + spare + (length - piece) * (np.arange(count) + 0.5) / count:
        iq, peak = read(samples, int(at), int(at) + (frames + 1) * size // 2)
        total += frame_powers(iq, peak, size, frames, order=4)[0].astype(float) * peak**2
    return total / count, frames * count


def transform(samples: Samples, start: int, stop: int, fade: int) -> tuple[np.ndarray, float]:
    """The FFT of a span, over its length, and the power that 1 stands for.

    The span fades in and out over `fade` samples, or its cut ends would click in every band. Zeros are
    added up to a fast length.
    """
    iq, peak = read(samples, start, stop)
    iq = _round_off(iq * np.float32(1 / peak), min(fade, len(iq) // 2))
    return fft.fft(iq, fft.next_fast_len(len(iq), real=True), norm="forward", overwrite_x=True), peak**2


def _round_off(values: np.ndarray, edge: int) -> np.ndarray:
    ramp = np.sin(np.pi / 2 * (np.arange(edge, dtype=np.float32) + 0.5) / max(edge, 1))
    values[:edge] *= ramp
    values[len(values) - edge :] *= ramp[::-1]
    return values


def sub_band(spectrum: np.ndarray, band: Band, length: int) -> np.ndarray:
    """The signal in one band of a `transform`, as `length` samples over the same time.

    The band's edges are rounded, to shorten the filter's ringing.
    """
    inside = spectrum.take(band.bins(len(spectrum)))
    edge = len(inside) // 10 if band.width < 0.9 else 0
    return fft.ifft(_round_off(inside, edge), length, norm="forward", overwrite_x=True)


def at_bins(coarse: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
    """The values of a `coarse` spectrum at the `bins` of a finer FFT of `size` points."""
    return coarse[np.rint(bins * (len(coarse) / size)).astype(int) % len(coarse)]


def power_of(iq: np.ndarray) -> np.ndarray:
    return np.square(np.abs(iq))
