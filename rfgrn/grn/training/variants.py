"""Augmentation of tuned frames: each as another reception of it might have been found and tuned."""

from dataclasses import replace

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.noise import (
    PASSED,
    added_noise,
    own_samples,
    own_snr_db,
    padded,
    passed,
    signal_and_noise,
    white_noise,
)
from rfgrn.radio.box import Box
from rfgrn.radio.detection import measure_box
from rfgrn.radio.synthesis.impairments import digitise, propagate
from rfgrn.radio.tuning import OVERSAMPLING, cut_frames

_SNR_DB = (0.0, 32.0)  # drawn evenly; a draw over the frame's own SNR adds no noise
_BANDWIDTH_SPREAD = 0.15  # standard deviations: of the log
_OFFSET_SPREAD = 0.04  # in bandwidths
_WHOLE = 0.4  # shares of the variants: those that keep the whole frame
_MEASURED_ANEW = 0.6
_SHORTEST = 0.25  # of the frame
_FEWEST_SAMPLES = 300


def augment(data: Dataset, rows: np.ndarray, rng: np.random.Generator, *, strength: float = 1.0) -> Dataset:
    """A new variant for each of `rows` of tuned data, which may repeat.

    `strength` scales the errors of its box.
    """
    sources, places = np.unique(rows, return_inverse=True)
    own_db, variants = own_snr_db(data.subset(sources))[places], data.subset(rows)
    x = np.array(variants.x[:])
    for frame, snr_db in zip(x, own_db, strict=True):
        frame[:] = padded(_variant(own_samples(frame), snr_db, x.shape[2], strength, rng), x.shape[2])
    return replace(variants, x=x, snr_db=None, own_snr_db=None, given_test=None)


def evenly(data: Dataset, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows of each class, shared evenly among its recordings, and then among their frames."""
    groups, chosen = np.zeros(len(data), int) if data.groups is None else data.groups, []
    for label in np.unique(data.y):
        members = np.flatnonzero(data.y == label)
        recordings = np.resize(rng.permutation(np.unique(groups[members])), count)
        for recording, share in zip(*np.unique(recordings, return_counts=True), strict=True):
            chosen.append(np.resize(rng.permutation(members[groups[members] == recording]), share))
    return np.concatenate(chosen)


def _variant(
    iq: np.ndarray, own_db: float, length: int, strength: float, rng: np.random.Generator
) -> np.ndarray:
    signal, noise = signal_and_noise(iq, own_db)
    # The tuner took the noise out beyond its passband, where a wider box would have found some.
    beyond = white_noise(len(iq), rng)
    beyond = noise**0.5 * (beyond - passed(beyond))
    added = added_noise(signal, noise, rng.uniform(*_SNR_DB)) ** 0.5 * white_noise(len(iq), rng)
    echoed = propagate(rng, iq, 1 / OVERSAMPLING)
    echoed = echoed * (np.linalg.norm(iq) / np.linalg.norm(echoed))
    received = ((echoed + beyond + added) * np.exp(2j * np.pi * rng.random())).astype(np.complex64)
    received = digitise(rng, received, 1 / OVERSAMPLING)

    share = 1.0 if rng.random() < _WHOLE else rng.uniform(_SHORTEST, 1)
    count = min(max(round(share * len(iq)), _FEWEST_SAMPLES), len(iq))
    start = int(rng.integers(len(iq) - count + 1))
    box = Box(start, start + count, 0.0, 1 / OVERSAMPLING)
    if rng.random() < _MEASURED_ANEW:  # noise hides skirts, so a weak on-off signal gets a far narrower box
        measured = measure_box(received, box.start, box.stop, (-PASSED / 2, PASSED / 2))
        box = measured if measured.snr_db > 0 else box
    box = replace(
        box,
        offset=box.offset + box.bandwidth * rng.normal(0, strength * _OFFSET_SPREAD),
        bandwidth=box.bandwidth * rng.lognormal(0, strength * _BANDWIDTH_SPREAD),
    )
    return cut_frames(received, box, length=length, most=1)[0]
