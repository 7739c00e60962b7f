"""Searching a capture or a stream of any length, block by block."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import numpy as np
from scipy import ndimage

from rfgrn.radio.box import Box, as_array, overlaps, wrap
from rfgrn.radio.detection.block import SHORTEST, Block, Findings
from rfgrn.radio.detection.spectra import TAIL_SHARE, count_looks, noise_ceiling, opening, read
from rfgrn.radio.detection.waterfall import powers, row_means
from rfgrn.radio.dsp import Samples, bridged, runs
from rfgrn.radio.false_alarms import FALSE_ALARMS, check_false_alarms
from rfgrn.threads import thread_map

_SHORTEST_SURVEYED = 1 << 20  # samples; a shorter span is kept whole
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

BLOCK = 1 << 22  # samples, at most, that one block decides on
MARGIN = 1 << 18  # samples that it also sees on each side
_SURVEYED = 1 << 24  # samples, at most, in one thread's task
_FEWEST_TASKS = 4  # unless that would leave each less than a block
_OVERLAPPED = 1 << 21  # samples in a task; more give up the overlap of frames, for speed
_CONTEXT = 1 << 20  # samples, at most, searched around a marked span
# Two blocks' boxes of one signal differ less in bandwidth: if they are on together, and if they only meet.
_WIDTH_RATIOS = 8, 2.5
_LINE = 2e-3  # cycles a sample; the width of a narrower box may be just that of a waterfall's bins
_EDGE_CYCLES = 64  # of its bandwidth: how far the end of a box can move from one block to the next


def find_signals(samples: Samples, *, false_alarms: float = FALSE_ALARMS) -> list[Box]:
    """Every transmission in a capture, in order of start.

    Parameters
    ----------
    samples : Samples
        Read in slices, so memory does not grow with its length. Values that are not finite count as zero.
    false_alarms : float
        The boxes that noise may give in 100 million samples. More finds weaker signals.
    """
    boxes = [box for found in Search(false_alarms).scan(samples) for box in found.boxes]
    return sorted(boxes, key=lambda box: (box.start, box.offset))


def measure_box(samples: Samples, start: int, stop: int, band: tuple[float, float] | None = None) -> Box:
    """The box from `start` to `stop`, with the band and SNR that `find_signals` would measure there.

    Parameters
    ----------
    band : (float, float), optional
        The lowest and highest frequency to look at, in cycles a sample. By default the strongest signal in
        the span is taken. Where nothing stands over the noise, the box has all of the band.
    """
    low, high = sorted(band or (-0.5, 0.5))
    marked = Box(
        start, stop, float(wrap((low + high) / 2)), float(np.clip(high - low, 1 / max(stop - start, 1), 1))
    )
    first, last = max(start, 0), min(stop, len(samples))
    if last - first < SHORTEST:
        return marked
    reach = min(last - first + 2048, _CONTEXT // 2)
    origin, end = max((first + last) // 2 - reach, 0), min((first + last) // 2 + reach, len(samples))
    inside = replace(marked, start=max(first, origin), stop=min(last, end)).moved(-origin)
    measured = Block(samples, origin, end).measure_marked(inside, keeps_band=band is not None)
    return replace(measured, start=start, stop=stop)


class Search:
    """A search that goes on as samples arrive, and reports each transmission once, when it has ended.

    Blocks overlap. Each decides on the boxes that touch its own span, and a box that runs past that span
    stays open until a later block has seen its end. Boxes count samples from the start of the whole.

    Attributes
    ----------
    decided : int
        The sample up to which blocks have decided.
    """

    def __init__(self, false_alarms: float = FALSE_ALARMS, *, start: int = 0) -> None:
        self.decided, self._false_alarms = start, check_false_alarms(false_alarms)
        self._open: list[Box] = []
        self._reported: list[Box] = []  # those that the next block will see again

    @property
    def open_from(self) -> int:
        """The first sample of anything that is not yet reported."""
        return min([self.decided, *(box.start for box in self._open)])

    def scan(self, samples: Samples, *, first: int = 0, guard: int = 0) -> Iterator[Findings]:
        """What has ended, block by block.

        Parameters
        ----------
        samples : Samples
            From the sample `first` on. They should reach back `MARGIN` before `decided`.
        guard : int
            The last samples, which are left undecided because more will follow. 0 ends every transmission.
        """
        end = first + len(samples)
        if guard and end - guard <= self.decided:
            return
        length = end - guard - self.decided
        count = max(math.ceil(length / _SURVEYED), min(math.ceil(length / BLOCK), _FEWEST_TASKS), 1)
        spans = pairwise(np.linspace(self.decided, end - guard, count + 1).astype(int).tolist())
        search = partial(self._search, samples, first)
        with thread_map(threaded=count > 1) as each:
            for until, (boxes, set_aside) in chain.from_iterable(each(search, spans)):
                left = []
                for kind, box in set_aside:
                    if kind in ("spur", "unconfirmed") and (carrier := self._continued_by(box)):
                        boxes.append(carrier)
                    elif box.stop > self.decided and box.start < until:
                        left.append((kind, box))
                yield Findings(self._advance(boxes, until, closes=until == end), left)

    def _continued_by(self, box: Box) -> Box | None:
        """An open transmission over the time of a box that is more of it.

        A weak signal that began in an earlier block may never switch in this one, and so pass for a spur.
        """
        for known in self._open if box.start < self.decided < box.stop else ():
            narrow, wide = sorted((box.bandwidth, known.bandwidth))
            is_alike = wide < _WIDTH_RATIOS[0] * narrow or wide < _LINE
            if is_alike and abs(wrap(box.offset - known.offset)) < wide / 2:
                return replace(known, start=box.start, stop=box.stop)
        return None

    def _search(self, samples: Samples, first: int, span: tuple[int, int]) -> list[tuple[int, Findings]]:
        """The findings of each block in a span, and the sample up to which that block decides."""
        kept = excerpts(
            samples, max(span[0] - first - MARGIN, 0), min(span[1] - first + MARGIN, len(samples))
        )
        if len(kept) < SHORTEST:
            return [(span[1], Findings([], []))]
        count, blocks = max(math.ceil((len(kept) - 2 * MARGIN) / BLOCK), 1), []
        for start, stop in pairwise(np.linspace(0, len(kept), count + 1).astype(int).tolist()):
            origin = max(start - MARGIN, 0)
            overlapped = max(len(kept), span[1] - span[0]) <= _OVERLAPPED
            block = Block(kept, origin, stop + MARGIN, false_alarms=self._false_alarms, overlapped=overlapped)
            found = block.findings()
            boxes = [kept.in_source(box.moved(origin)).moved(first) for box in found.boxes]
            aside = [(kind, kept.in_source(box.moved(origin)).moved(first)) for kind, box in found.set_aside]
            until = span[1] if stop == len(kept) else min(max(first + kept.source(stop), span[0]), span[1])
            blocks.append((until, Findings(boxes, aside)))
        return blocks

    def release(self, longest: int) -> list[Box]:
        """The open boxes that have lasted this long, cut at `decided`. The rest follows later."""
        due = [replace(box, stop=self.decided) for box in self._open if self.decided - box.start >= longest]
        self._open = [box for box in self._open if self.decided - box.start < longest]
        self._reported += due
        return due

    def _advance(self, boxes: list[Box], until: int, *, closes: bool) -> list[Box]:
        """Take a block's boxes, and give those that end by `until`, in order of start."""
        known, fresh = self._open, []
        reported, waiting = as_array(self._reported), as_array(known)
        leaders = list(
            range(len(known))
        )  # where two open boxes turn out to be one, the first stands for both
        for box in boxes:
            if box.stop <= self.decided or box.start >= until:
                continue
            if box.start < self.decided + MARGIN:
                if places := sorted({leaders[place] for place in _same_signal(box, waiting, self.decided)}):
                    # Earlier blocks have decided when it began.
                    box = replace(box, start=max(box.start, min(known[place].start for place in places)))
                    for place in places:
                        box = _united(known[place], box)
                    known[places[0]] = box
                    leaders = [places[0] if leader in places else leader for leader in leaders]
                    continue
                start = int(reported[_same_signal(box, reported, self.decided), 1].max(initial=box.start))
                if start > box.start and box.stop - start < min(
                    _EDGE_CYCLES / box.bandwidth, box.duration / 8
                ):
                    continue
                box = replace(box, start=start)
            fresh.append(box)
        everything = [known[place] for place in set(leaders)] + fresh
        ended = sorted(
            (box for box in everything if closes or box.stop <= until),
            key=lambda box: (box.start, box.offset),
        )
        self._open = [box for box in everything if not closes and box.stop > until]
        self._reported = [box for box in self._reported + ended if box.stop > until - MARGIN]
        self.decided = until
        return ended


def _same_signal(box: Box, others: np.ndarray, decided: int) -> np.ndarray:
    """The places of the boxes, from an earlier block, that are of the same transmission."""
    samples, band = overlaps(as_array([box])[0], others)
    narrow, wide = np.minimum(box.bandwidth, others[:, 3]), np.maximum(box.bandwidth, others[:, 3])
    shorter = np.minimum(box.duration, others[:, 1] - others[:, 0])
    coincide = abs(box.start - others[:, 0]) + abs(box.stop - others[:, 1]) < shorter / 4
    centred = abs(wrap(box.offset - others[:, 2])) < wide / 2
    own, theirs = (
        np.clip(ends, decided - MARGIN, decided) for ends in ([box.start, box.stop], others[:, :2])
    )
    together = abs(theirs - own).sum(1) < np.minimum(np.diff(own), np.diff(theirs)[:, 0]) / 2
    alike = (wide < np.where(together, *_WIDTH_RATIOS) * narrow) | coincide
    return np.flatnonzero(
        (samples > np.minimum(shorter / 4, _EDGE_CYCLES / wide)) & (band > 0) & centred & alike
    )


def _united(earlier: Box, later: Box) -> Box:
    """Two views of one transmission as one box. Each counts by the time that it alone has."""
    start, stop = min(earlier.start, later.start), max(earlier.stop, later.stop)
    share = later.duration / (stop - start)
    return Box(
        start,
        stop,
        float(wrap(earlier.offset + share * wrap(later.offset - earlier.offset))),
        earlier.bandwidth ** (1 - share) * later.bandwidth**share,
        earlier.snr_db + share * (later.snr_db - earlier.snr_db),
        (later if share > 0.5 else earlier).snr_is_lower_bound,
    )


# A cheap first pass over a long capture, which cuts out the time in which nothing changes.
#
# One waterfall is tested in cells of many shapes, each against its own bins' usual level. What is kept is
# joined end to end, so the detector's cost follows what is on the air and not the capture's length.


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
    if length <= _SHORTEST_SURVEYED:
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
