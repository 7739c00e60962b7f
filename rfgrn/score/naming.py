"""Naming the transmissions that were found: tune each as the model expects, and pool its frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.data.transforms import unit_power
from rfgrn.grn.batches import map_frames
from rfgrn.grn.model import Model
from rfgrn.radio.blind import symbol_rate
from rfgrn.radio.blind.clocks import linear_beats, strongest_clock
from rfgrn.radio.blind.series import Series, series_of
from rfgrn.radio.blind.symbols import equalised, locked
from rfgrn.radio.box import Box
from rfgrn.radio.samples import Samples
from rfgrn.radio.tuning import cut_frames, usual_step
from rfgrn.score.pooling import Naming, pooled

__all__ = ["Naming", "constellation", "name_signals"]

_LENGTH = 4096  # samples in the frames that clocks are looked for in
_TUNED_SAMPLES = 6 * _LENGTH  # what is judged of a transmission, at most
_BOXES_A_BATCH = 32
_USUAL_BANDWIDTH = 1.2  # in symbol rates
_RATE_MEASURES = {
    "OQPSK": symbol_rate.staggered_rate,
    "OOK": symbol_rate.amplitude_rate,
    "ook-ask": symbol_rate.linear_rate,
    "psk": symbol_rate.linear_rate,
    "qam": symbol_rate.linear_rate,
    "fsk": symbol_rate.frequency_rate,
}


@torch.no_grad()
def name_signals(samples: Samples, boxes: Sequence[Box], model: Model) -> list[Naming]:
    """A verdict and a symbol rate for each box."""
    classifier, namings = model.classifier, []
    evidence_of = classifier.scores if model.familiarity is None else classifier.evidence
    for first in range(0, len(boxes), _BOXES_A_BATCH):
        batch = boxes[first : first + _BOXES_A_BATCH]
        usual = [_frames(samples, box, _LENGTH) for box in batch]
        judged = [_as_expected(samples, box, frames, model) for box, frames in zip(batch, usual, strict=True)]
        windows = torch.cat([classifier.windows(frames)[:, 0] for frames in judged]).numpy()
        evidence = map_frames(lambda x: evidence_of(classifier.reader.read(x)), windows, model.device)
        for box, frames, seen, said in zip(
            batch, usual, judged, evidence.split(list(map(len, judged))), strict=True
        ):
            naming = pooled(model, said, seen.square().sum((1, 2)) + 1e-12)
            measure = _RATE_MEASURES.get(naming.label, _RATE_MEASURES.get(naming.family))
            rate = measure and measure(_series(frames))
            namings.append(replace(naming, symbol_rate=rate / usual_step(box) if rate else None))
    return namings


@torch.no_grad()
def constellation(samples: Samples, box: Box) -> np.ndarray:
    """Up to 1,280 symbols from the middle of a linear modulation, equalised and held still."""
    series = _series(_frames(samples, box, _LENGTH, most=1))
    symbols = equalised(series, strongest_clock(linear_beats(series)).rate)
    on = symbols.weights[0] > 0
    candidates = {order: locked(symbols, order).values[0, on] for order in (4, 8)}
    fourfold = (candidates[4] ** 4).mean().abs() > 0.3
    eightfold = (candidates[8] ** 8).mean().abs() > 0.3 * (candidates[8].abs() ** 8).mean()
    return candidates[8 if eightfold and not fourfold else 4].numpy()


def _frames(
    samples: Samples, box: Box, length: int, step: float | None = None, most: int | None = None
) -> Tensor:
    """Tuned frames of shape (n, 2, at most `length`), at one gain that puts their peak at 1."""
    frames = np.stack(
        cut_frames(samples, box, length=length, most=most or -(-_TUNED_SAMPLES // length), step=step)
    )
    frames = np.stack([frames.real, frames.imag], axis=1)
    return torch.from_numpy(frames / (np.abs(frames).max() or 1))


def _as_expected(samples: Samples, box: Box, usual: Tensor, model: Model) -> Tensor:
    """Frames like the model's training frames: tuned by bandwidth, or at its samples a symbol."""
    length, samples_per_symbol = model.classifier.length, model.origin.samples_per_symbol
    if samples_per_symbol is None:
        return usual if length == _LENGTH else _frames(samples, box, length)
    series = _series(usual)
    rate = symbol_rate.linear_rate(series) or symbol_rate.frequency_rate(series)
    symbol = usual_step(box) / rate if rate else _USUAL_BANDWIDTH / box.bandwidth
    return _frames(samples, box, length, symbol / samples_per_symbol)


def _series(frames: Tensor) -> Series:
    return series_of(F.pad(unit_power(frames), (0, _LENGTH - frames.shape[2])))
