"""One signal as a recording of its own: tuned to 0 Hz, filtered and decimated."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from rfgrn.radio.box import Box
from rfgrn.radio.dsp import Samples
from rfgrn.radio.tuning import oscillator

_PASSBAND = 2.0  # in bandwidths, of which the resampler's filter leaves nine tenths flat
_SAMPLES_A_CYCLE, _SAMPLES_A_SYMBOL, _FEWEST_SAMPLES = 4, 8, 256
_MARGIN_SHARE, _MARGINS = 0.1, (64, 4096)  # the second in samples of the clip
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Clip:
    """A signal's samples, with some noise before and after it, by which a demodulator sets its threshold.

    Attributes
    ----------
    start, stop : int
        In the samples that it is cut from.
    step : int
        Those samples for each of its own.
    """

    samples: Samples
    box: Box
    start: int
    stop: int
    step: int

    @classmethod
    def around(cls, samples: Samples, box: Box, symbol_rate: float | None) -> Clip:
        """The clip of a box, at the lowest rate that leaves enough samples to look at and to demodulate."""
        rate = max(
            _SAMPLES_A_CYCLE * box.bandwidth,
            _SAMPLES_A_SYMBOL * (symbol_rate or 0),
            _FEWEST_SAMPLES / box.duration,
        )
        step = max(int(1 / rate), 1)
        margin = step * int(np.clip(_MARGIN_SHARE * box.duration / step, *_MARGINS))
        return cls(samples, box, max(box.start - margin, 0), min(box.stop + margin, len(samples)), step)

    def __len__(self) -> int:
        return math.ceil((self.stop - self.start) / self.step)

    @property
    def signal(self) -> Box:
        """Where the signal lies in the clip."""
        start, stop = (round((end - self.start) / self.step) for end in (self.box.start, self.box.stop))
        return Box(start, min(stop, len(self)), 0.0, self.box.bandwidth * self.step)

    def blocks(self) -> Iterator[np.ndarray]:
        """Its samples as complex64 at the capture's own gain, a few at a time.

        Going down to the signal's band and up again to the clip's rate leaves its neighbours out.
        """
        narrow = max(1 / (_PASSBAND * self.box.bandwidth), self.step)
        stages = [
            soxr.ResampleStream(wide, less, 2)
            for wide, less in ((narrow, 1), (self.step, narrow))
            if wide != less
        ]
        turn, wanted = oscillator(-self.box.offset, _CHUNK), len(self)
        for at in range(self.start, self.stop, _CHUNK):
            chunk = self.samples[at : min(at + _CHUNK, self.stop)]
            phase = np.complex64(np.exp(-2j * np.pi * self.box.offset * (at - self.start)))
            pairs = (chunk * turn[: len(chunk)] * phase).view(np.float32).reshape(-1, 2)
            for stage in stages:
                pairs = stage.resample_chunk(pairs, last=at + _CHUNK >= self.stop)
            yield (block := np.ascontiguousarray(pairs[:wanted]).view(np.complex64)[:, 0])
            wanted -= len(block)
        yield np.zeros(wanted, np.complex64)  # each stage rounds its length
