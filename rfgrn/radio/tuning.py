"""Cutting one transmission out of a capture: tuned, filtered, resampled and framed."""

import numpy as np
import soxr
from scipy import fft

from rfgrn.radio.box import Box
from rfgrn.radio.dsp import Samples

FRAME_LENGTH = 4096  # tuned samples, in what the shipped model and the blind receiver take
OVERSAMPLING = 3.0  # samples a second for each hertz of a tuned signal's bandwidth
PASSBAND = 1.6  # in bandwidths: keeps the skirts, which show the pulse shape, and rejects neighbours
_CHUNK = 1 << 16
_MOST_READ = 1 << 25  # past this many input samples, a very narrow signal gets fewer frames
_SETTLING = 24  # output samples that a filter needs on each side


def tune(samples: Samples, box: Box, *, step: float, start: int, count: int) -> np.ndarray:
    """`count` samples of the band of `box`, moved to zero: one every `step` input samples from `start`.

    It reads a chunk at a time, so a narrow signal costs no more memory than a wide one.
    """
    margin = min(_SETTLING, int(start / step))
    first = round(start - margin * step)
    last = min(len(samples), round(start + (count + _SETTLING) * step))
    turn = oscillator(-box.offset, min(_CHUNK, last - first))
    resampler = soxr.ResampleStream(step, 1, 2, quality="MQ")
    pieces = []
    for at in range(first, last, _CHUNK):
        chunk = samples[at : min(at + _CHUNK, last)]
        mixed = chunk * turn[: len(chunk)]
        mixed *= np.complex64(np.exp(-2j * np.pi * box.offset * (at - first)))
        pieces.append(resampler.resample_chunk(mixed.view(np.float32).reshape(-1, 2), at + _CHUNK >= last))
    tuned = np.concatenate(pieces).view(np.complex64)[:, 0]
    size = fft.next_fast_len(margin + count + 2 * _SETTLING)
    spectrum = fft.fft(tuned, size) * passband(size, PASSBAND * box.bandwidth * step)
    return fft.ifft(spectrum, overwrite_x=True)[margin : margin + count]


def oscillator(cycles: float, count: int) -> np.ndarray:
    """At least `count` samples of a tone, as the product of a coarse and a fine one."""
    coarse, fine = (
        np.exp(2j * np.pi * cycles * time).astype(np.complex64)
        for time in (np.arange(0, count, 256), np.arange(256))
    )
    return np.outer(coarse, fine).ravel()


def passband(size: int, width: float) -> np.ndarray:
    """The gain at each of `size` DFT bins of a filter that is `width` cycles a sample wide, around zero."""
    inside = np.clip((0.55 - np.abs(fft.fftfreq(size).astype(np.float32)) / width) / 0.1, 0, 1)
    return np.sin(np.pi / 2 * inside) ** 2


def usual_step(box: Box) -> float:
    """The input samples for each tuned sample that give `OVERSAMPLING`."""
    return 1 / (OVERSAMPLING * box.bandwidth)


def cut_frames(
    samples: Samples, box: Box, *, length: int, most: int, step: float | None = None
) -> list[np.ndarray]:
    """Up to `most` tuned frames of `length` samples, spread evenly over a transmission.

    A transmission that is too short gives one shorter frame. By default the step is `usual_step`.
    """
    step = step or usual_step(box)
    available = max(int((box.stop - box.start) / step), 1)
    count = max(min(most, round(available / length + 0.25), int(_MOST_READ / (step * length))), 1)
    if available <= length * (count + 1):
        whole = tune(samples, box, step=step, start=box.start, count=available)
        spare = max(available - length, 0)
        starts = np.linspace(0, spare, count).astype(int) if count > 1 else [spare // 2]
        return [whole[start : start + length] for start in starts]
    firsts = box.start + step * ((np.arange(count) + 0.5) * available / count - length / 2)
    return [tune(samples, box, step=step, start=int(first), count=length) for first in firsts]
