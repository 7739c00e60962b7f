"""What a report draws of a recording. The samples read are bounded, however long it is."""

from dataclasses import dataclass

import numpy as np

from rfgrn.data.captures.recording import Recording
from rfgrn.radio.box import Box, wrap
from rfgrn.radio.detection.spectra import frame_powers, mean_spectrum, read
from rfgrn.radio.dsp import Samples
from rfgrn.radio.tuning import tune, usual_step
from rfgrn.score.channels import channels
from rfgrn.score.classify import constellation
from rfgrn.score.results import Signal

_MOST_CHANNELS = 4
_COLUMNS = 840
_FRAMES_A_COLUMN = 8
_SPECTRUM_SAMPLES = 1 << 20
_SPECTRUM_SPAN = 4  # in bandwidths
_TRACE_POINTS = 512
_TRACE_SYMBOLS = 64
_MOST_TUNED_FROM = 1 << 23


@dataclass(frozen=True, eq=False)
class CloseUp:
    """One signal, drawn.

    Attributes
    ----------
    frequency, spectrum_db : ndarray of shape (n_bins,)
        Cycles a sample from the middle of its band, and the power there below the peak.
    kind : {"constellation", "frequency", "envelope"}
    trace : ndarray of shape (n_points,)
        Complex symbols of unit power, cycles a sample from the middle of its band, or amplitudes up to 1.
    span : float
        The samples of the recording that a frequency or envelope trace covers.
    """

    frequency: np.ndarray
    spectrum_db: np.ndarray
    kind: str
    trace: np.ndarray
    span: float = 0


@dataclass(frozen=True, eq=False)
class Views:
    """A recording, drawn.

    Attributes
    ----------
    waterfalls : list of ndarray of shape (n_bins, n_columns)
        The first channels' power in dB, from the lowest frequency up.
    """

    waterfalls: list[np.ndarray]
    close_ups: list[CloseUp]


def view(recording: Recording, boxed: list[Signal], close: list[Signal]) -> Views:
    """Waterfalls in which each of `boxed` shows, and a close-up of each of `close`."""
    samples = channels(recording)
    waterfalls = [
        waterfall(channel, [signal.box for signal in boxed if signal.channel == number])
        for number, channel in enumerate(samples[:_MOST_CHANNELS])
        if len(channel) > 1  # one sample has no spectrum
    ]
    return Views(waterfalls, [close_up(samples[signal.channel], signal) for signal in close])


def waterfall(samples: Samples, boxes: list[Box]) -> np.ndarray:
    """Power in dB, (n_bins, n_columns), from a few frames in each column.

    Those frames would miss a burst that is short beside its column, so each such box is painted in.
    """
    length = len(samples)
    size = min(int(np.clip(2 ** round(np.log2(length) / 2), 64, 512)), max(length // 2 * 2, 2))
    stride = length / _COLUMNS
    span = int(np.clip(stride, size, _FRAMES_A_COLUMN * size))
    starts = ((np.arange(_COLUMNS) + 0.5) * stride - span / 2).clip(0, max(length - span, 0)).astype(int)
    power = _columns(samples, starts.tolist(), span, size)
    frequency = (np.arange(size) - size // 2) / size
    for box in boxes:
        if span < stride and box.stop - box.start < 3 * stride:
            rows = np.abs(np.vectorize(wrap)(frequency - box.offset)) <= box.bandwidth / 2 + 1 / size
            start = min(box.start, length - size)
            burst = _spectrum(samples, start, max(box.stop, start + size), size, 4 * span)
            power[rows, int(box.start / stride) : int((box.stop - 1) / stride) + 1] = burst[rows, None]
    return _below_peak_db(power)


def close_up(samples: Samples, signal: Signal) -> CloseUp:
    """A signal's spectrum, and the view that shows its family's modulation best."""
    frequency, spectrum_db = _band(samples, signal.box)
    if signal.family in ("psk", "qam") or signal.label.startswith("PAM"):
        symbols = constellation(samples, signal.box)
        if symbols.any() and np.isfinite(symbols).all():
            return CloseUp(frequency, spectrum_db, "constellation", symbols / _rms(symbols))
    iq, step = _excerpt(samples, signal)
    if signal.family in ("fsk", "fm", "chirp"):
        turns = np.angle(_smoothed(iq[1:] * iq[:-1].conj())) / (2 * np.pi * step)
        return CloseUp(frequency, spectrum_db, "frequency", turns, len(iq) * step)
    envelope = _smoothed(np.abs(iq))
    return CloseUp(frequency, spectrum_db, "envelope", envelope / (envelope.max() or 1), len(iq) * step)


def _columns(samples: Samples, starts: list[int], span: int, size: int) -> np.ndarray:
    """The spectra of `span` samples from each of `starts`, (size, len(starts)), all transformed at once."""
    hop, frames = size // 2, 2 * span // size - 1
    if len(samples) <= len(starts) * span:  # one read is quicker than many
        samples = samples[:]
    pieces = np.concatenate([samples[start : start + (frames + 1) * hop] for start in starts])
    iq, peak = read(pieces, 0, len(pieces))
    # The last frame from each piece runs into the next, and is left out.
    power = frame_powers(np.pad(iq, (0, hop)), peak, size, 1).reshape(len(starts), frames + 1, size)
    return np.fft.fftshift(power[:, :frames].mean(1, dtype=float), axes=1).T * peak**2


def _spectrum(
    samples: Samples, start: int, stop: int, size: int, most: int = _SPECTRUM_SAMPLES
) -> np.ndarray:
    return np.fft.fftshift(mean_spectrum(samples, start, stop, size, most)[0])


def _band(samples: Samples, box: Box) -> tuple[np.ndarray, np.ndarray]:
    wanted = min(48 / box.bandwidth, (box.stop - box.start) / 2, _SPECTRUM_SAMPLES / 8)
    size = 2 ** int(np.log2(max(wanted, 16)))
    start = min(box.start, len(samples) - size)
    power = _spectrum(samples, start, max(box.stop, start + size), size)
    reach = int(np.clip(_SPECTRUM_SPAN / 2 * box.bandwidth * size, 7, size // 2 - 1))
    bins = round(box.offset * size) + np.arange(-reach, reach + 1)
    bins = bins[np.abs(bins) <= max(0.5, abs(box.offset) + box.bandwidth / 2) * size]  # no aliases
    return bins / size - box.offset, _below_peak_db(power[(bins + size // 2) % size])


def _excerpt(samples: Samples, signal: Signal) -> tuple[np.ndarray, float]:
    """Tuned samples from the middle of a signal, and the step between them."""
    step = usual_step(signal.box) / 2
    wanted = _TRACE_SYMBOLS / signal.symbol_rate if signal.symbol_rate else 16 * _TRACE_POINTS * step
    span = min(wanted, signal.n_samples, _MOST_TUNED_FROM)
    step = min(step, span / 64)
    start = signal.start_sample + int(signal.n_samples - span) // 2
    iq = tune(samples, signal.box, step=step, start=start, count=int(span / step)).astype(complex)
    return np.nan_to_num(iq, posinf=0, neginf=0), step


def _smoothed(values: np.ndarray) -> np.ndarray:
    """Means of equal runs, as many as a trace has room for."""
    run = -(-len(values) // _TRACE_POINTS)
    return values[: len(values) // run * run].reshape(-1, run).mean(axis=1)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


def _below_peak_db(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power / (power.max() or 1) + 1e-14)
