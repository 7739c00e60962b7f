"""The search from samples to boxes."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

from rfgrn.radio.box import Box
from rfgrn.radio.detection.bands import Band
from rfgrn.radio.detection.floor import estimate_floor
from rfgrn.radio.detection.kinship import resolve_kinship
from rfgrn.radio.detection.measurement import Signal, measure
from rfgrn.radio.detection.patches import find_patches
from rfgrn.radio.detection.spectra import make_waterfall
from rfgrn.radio.detection.spurs import is_dc_residue
from rfgrn.radio.detection.timing import Burst, find_bursts, join_bursts, sort_into_channels
from rfgrn.radio.samples import Samples

MAX_SIGNALS = 20_000
MIN_SNR_DB = 1.0  # a real floor is uneven by about this much
SHORTEST = 64  # samples; less holds no evidence
_BLOCK = 1 << 22  # samples that share one noise floor
_MOST_THREADS = 4


def find_signals(samples: Samples) -> list[Box]:
    """Every transmission in a capture, in order of start."""
    length = len(samples)
    if length < SHORTEST:
        return []
    edges = np.linspace(0, length, -(-length // _BLOCK) + 1).astype(int).tolist()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        bursts = [burst for block in pool.map(partial(_survey, samples), pairwise(edges)) for burst in block]
        rough = [signal for channel in sort_into_channels(bursts) for signal in join_bursts(channel)]
        signals = [signal for signal in pool.map(partial(measure, samples), rough) if signal.power > 0]
    signals = resolve_kinship(samples, signals)
    boxes = [signal.box() for signal in signals if not is_dc_residue(samples, signal)]
    return sorted((box for box in boxes if box.snr_db > MIN_SNR_DB), key=lambda box: (box.start, box.offset))


def _survey(samples: Samples, span: tuple[int, int]) -> list[Burst]:
    waterfall = make_waterfall(samples, *span)
    patches = find_patches(waterfall, estimate_floor(samples, waterfall))
    return [burst for patch in patches for burst in find_bursts(samples, patch)]


def measure_box(samples: Samples, start: int, stop: int, band: tuple[float, float] | None = None) -> Box:
    """The box of the signal in a span that someone has marked."""
    search = Band(*band) if band else Band(-0.5, 0.5)
    waterfall = make_waterfall(samples, max(start - 2**16, 0), min(start + 2**18, len(samples)))
    noise = estimate_floor(samples, waterfall).noise.astype(float) * waterfall.unit
    return measure(samples, Signal(start, stop, search, search, noise, 0 * noise)).box()
