"""A box as tensors of tuned frames, in the form that a model or a symbol clock needs."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.data.transforms import unit_power
from rfgrn.grn.model import Model
from rfgrn.radio.blind.series import Series, series_of
from rfgrn.radio.blind.symbol_rate import amplitude_rate, frequency_rate, linear_rate, staggered_rate
from rfgrn.radio.box import Box
from rfgrn.radio.samples import Samples
from rfgrn.radio.tuning import FRAME_LENGTH, cut_frames, usual_step

_USUAL_BANDWIDTH = 1.2  # in symbol rates
_FSK_WIDENING = 1.7  # FSK of a low index is narrower than its symbol rate
KEYED = {
    "OQPSK": staggered_rate,
    "OOK": amplitude_rate,
    "ook-ask": linear_rate,
    "psk": linear_rate,
    "qam": linear_rate,
    "fsk": frequency_rate,
}


def frames_of(
    samples: Samples, box: Box, most: int, length: int = FRAME_LENGTH, step: float | None = None
) -> Tensor:
    """`cut_frames` in shape (n, 2, at most `length`), at one gain that puts their peak at 1."""
    frames = np.stack(cut_frames(samples, box, length=length, most=most, step=step))
    frames = np.stack([frames.real, frames.imag], axis=1)
    return torch.from_numpy(frames / (np.abs(frames).max() or 1))


def as_expected(samples: Samples, box: Box, usual: Tensor, model: Model) -> Tensor:
    """As much of a box as its `usual` frames hold, tuned by bandwidth or to the model's samples a symbol."""
    length, samples_per_symbol = model.classifier.length, model.origin.samples_per_symbol
    most = -(-len(usual) * FRAME_LENGTH // length)
    if samples_per_symbol is None:
        return usual if length == FRAME_LENGTH else frames_of(samples, box, most, length)
    rate = symbol_rate(samples, box, usual, "psk") or symbol_rate(samples, box, usual, "fsk")
    return frames_of(
        samples, box, most, length, 1 / (samples_per_symbol * (rate or box.bandwidth / _USUAL_BANDWIDTH))
    )


def symbol_rate(samples: Samples, box: Box, usual: Tensor, kind: str) -> float | None:
    """Symbols a sample of the capture, measured as suits a class or family in `KEYED`."""
    if kind == "fsk":
        box = replace(box, bandwidth=_FSK_WIDENING * box.bandwidth)
        usual = frames_of(samples, box, len(usual))
    rate = KEYED[kind](padded_series(usual))
    return rate and rate / usual_step(box)


def padded_series(frames: Tensor) -> Series:
    """What the blind receiver takes."""
    return series_of(F.pad(unit_power(frames), (0, FRAME_LENGTH - frames.shape[2])))
