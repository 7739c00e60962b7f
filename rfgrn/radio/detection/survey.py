"""A cheap first pass over a long capture, which cuts out the time in which nothing changes.

One waterfall is tested in cells of many shapes, each against its own bins' usual level. What is kept is
joined end to end, so the detector's cost follows what is on the air and not the capture's length.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from rfgrn.radio.box import Box
from rfgrn.radio.detection.spectra import TAIL_SHARE, count_looks, noise_ceiling, opening, read
from rfgrn.radio.detection.waterfall import powers, row_means
from rfgrn.radio.dsp import Samples, bridged, runs

SHORTEST = 1 << 20  # samples; a shorter span is kept whole
_SIZE, _ROW = 1024, 2048  # the FFT's, and the samples in a row
_CHUNK = 1 << 17
_PULSE = 64  # samples whose energy is tested too, since the window hides what falls between two frames
_SIGMAS = 5.6  # noise passes one test in 100 million
_LEAST_CHANGE = 1.12  # a receiver's gain drifts by less
_MARGINS = (1 << 14, 1 << 18)  # the least and the most that is kept on each side of a change
_STEADY = 1 << 18  # samples that are kept for steady signals, at least
_STEADY_SIGMAS = 20  # and as many as make the weakest stand out so far
_FOR_LINES = 1 << 20  # or this many for a line, which is too narrow to tell from a spur here
_FADE = 256  # samples at each join, or steady signals would click


class Excerpts:
    """`Samples` that are `spans`, (n, 2), of others, end to end."""

    def __init__(self, samples: Samples, spans: np.ndarray) -> None:
        self._samples, self._spans = samples, spans
        self._starts = np.append(0, np.cumsum(np.diff(spans)))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, span: slice, /) -> np.ndarray:
        start, stop, _ = span.indices(len(self))
        parts: list[np.ndarray] = []
        for place in range(self._place(start), self._place(stop - 1) + 1):
            shift = self._spans[place, 0] - self._starts[place]
            part = self._samples[
                max(start, self._starts[place]) + shift : min(stop, self._starts[place + 1]) + shift
            ]
            if parts and len(part) >= _FADE:
                before = self._samples[self._spans[place - 1, 1] : self._spans[place - 1, 1] + _FADE]
                turn = np.linspace(0, np.pi / 2, _FADE, dtype=np.float32)
                share = np.sin(turn) ** 2
                parts.append(share * part[:_FADE] + (1 - share) * before)
                part = part[_FADE:]
            parts.append(part)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _place(self, sample: int) -> int:
        return min(int(np.searchsorted(self._starts, sample, "right")) - 1, len(self._spans) - 1)

    def source(self, sample: int) -> int:
        """Where one of these samples lies in the others."""
        place = self._place(sample)
        return int(sample - self._starts[place] + self._spans[place, 0])

    def in_source(self, box: Box) -> Box:
        """The same of a box."""
        return replace(box, start=self.source(box.start), stop=self.source(box.stop - 1) + 1)


def excerpts(samples: Samples, start: int, stop: int) -> Excerpts:
    """Both ends of a span, and every change in it with some time around."""
    length = stop - start
    if length <= SHORTEST:
        return Excerpts(samples, np.array([[start, stop]]))
    power, energy = _scan(samples, start, stop)
    group = max(len(power) // 64, 16)
    quiet = np.median(row_means(power, group), 0) + np.float32(1e-9 * power[::group].mean() + 1e-35)
    power /= quiet
    changes = _changes(power, 2 * len(power) * 2 / np.pi)  # a median is worth 2 / π of a mean's frames
    usual = np.median(energy[:: len(energy) // 1024])
    # Noise through a narrow filter, or a strong steady signal, has fewer independent samples.
    looks = np.clip(_PULSE * quiet.mean() ** 2 / np.mean(quiet.astype(float) ** 2), 8, _PULSE)
    changes |= (energy > usual * noise_ceiling(looks, _SIGMAS + 0.5)).reshape(len(power), -1).any(1)

    spans = bridged(runs(changes) * _ROW, _MARGINS[0])
    spans += np.clip(np.diff(spans) // 2, *_MARGINS) * (-1, 1)
    end = _steady_samples(quiet, len(power)) // 2
    spans = np.vstack([(0, end), spans, (length - end, length)]).clip(0, length)
    spans = spans[np.argsort(spans[:, 0])]
    spans[:, 1] = np.maximum.accumulate(spans[:, 1])
    return Excerpts(samples, start + bridged(spans, _MARGINS[0]))


def _scan(samples: Samples, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """The waterfall, and the energy of every `_PULSE` samples, in one unit."""
    count = (stop - start) // _ROW
    power, energy = np.empty((count, _SIZE), np.float32), np.empty((count, _ROW // _PULSE), np.float32)
    peaks = np.empty((count, 1))
    for first in range(0, count, _CHUNK // _ROW):
        rows = slice(first, min(first + _CHUNK // _ROW, count))
        iq, peaks[rows] = read(samples, start + rows.start * _ROW, start + rows.stop * _ROW)
        iq = iq * np.float32(1 / peaks[first, 0])
        power[rows] = powers(iq, _SIZE, overlapped=False)
        parts = iq.view(np.float32).reshape(-1, _ROW // _PULSE, 2 * _PULSE)
        energy[rows] = np.vecdot(parts, parts)
    gains = ((peaks / peaks.max()) ** 2).astype(np.float32)
    power *= gains
    return power, (energy * gains).ravel()


def _changes(ratio: np.ndarray, quiet_frames: float) -> np.ndarray:
    """The rows in which some cell of 1 to 256 rows and bins departs from 1, either way."""
    changed, rows = np.zeros(len(ratio), bool), 1
    while len(ratio) >= 2 and rows <= 256:
        cells, bins = ratio, 1
        while bins <= 256:
            if rows * bins > 1:
                looks = TAIL_SHARE * count_looks(1 / (1 / (2 * rows) + 1 / quiet_frames), bins)
                departs = cells.max(1) > max(noise_ceiling(looks, _SIGMAS), _LEAST_CHANGE)
                if looks > 16:
                    departs |= cells.min(1) < min(noise_ceiling(looks, -_SIGMAS), 1 / _LEAST_CHANGE)
                changed[: rows * len(departs)] |= np.repeat(departs, rows)
            cells, bins = (
                (cells.reshape(-1, 4) @ np.full(4, 0.25, np.float32)).reshape(len(cells), -1),
                4 * bins,
            )
        ratio[changed[::rows][: len(ratio)]] = 1  # or a strong burst would mark all of each longer cell
        ratio, rows = row_means(ratio, 4), 4 * rows
    return changed


def _steady_samples(quiet: np.ndarray, rows: int) -> int:
    """How many samples show each steady signal plainly. The spike at 0 Hz is none."""
    smooth = ndimage.uniform_filter1d(quiet, 3)
    excess = smooth / opening(smooth, _SIZE // 8 + 1) - 1
    needed = _STEADY
    for low, high in runs(excess > max(noise_ceiling(count_looks(rows, 3), _SIGMAS + 2), _LEAST_CHANGE) - 1):
        if not low < _SIZE // 2 < high or high - low > 16:
            peak = excess[low:high].max()
            width = excess[low:high].sum() / peak
            frames = (_STEADY_SIGMAS / peak) ** 2 / width
            needed = max(needed, _FOR_LINES if width < 5 else int(frames * _SIZE))
    return needed
