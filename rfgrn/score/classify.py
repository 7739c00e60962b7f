"""Classifying the detected transmissions, and measuring their parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.data.batches import map_fields, map_frames
from rfgrn.data.transforms import unit_power
from rfgrn.devices import one_torch_thread
from rfgrn.grn.model import Model
from rfgrn.radio.box import Box
from rfgrn.radio.dsp import Samples
from rfgrn.radio.parameters.estimators import blind_symbol_rate, keying_of, measure
from rfgrn.radio.sync.baseband import to_baseband
from rfgrn.radio.sync.symbols import constellation_points, equalise
from rfgrn.radio.sync.timing import linear_timing_signals, recover_timing
from rfgrn.radio.tuning import FRAME_LENGTH, cut_frames, usual_step
from rfgrn.score.pooling import Prediction, Predictor
from rfgrn.threads import thread_map

_USUAL_BANDWIDTH = 1.2  # in symbol rates

# A burst gets a quick look, and a close one only if that leaves doubt. A long transmission may change.
_QUICK_FRAMES, _CLOSE_FRAMES, _LONG_FRAMES = 2, 8, 16
_NO_DOUBT = 0.97
_BOXES_A_BATCH = 24


@one_torch_thread()  # more would gain little on such small tensors
def classify_signals(samples: Samples, boxes: Sequence[Box], model: Model) -> list[Prediction]:
    """A prediction, with its measurement, for each box."""
    predictor, bursts = Predictor(model), [box for box in boxes if _frames_in(box) <= _LONG_FRAMES]
    predictions = _classify(samples, bursts, predictor, _QUICK_FRAMES)
    predictions |= _classify(
        samples, [box for box in boxes if box not in predictions], predictor, _CLOSE_FRAMES
    )
    return [predictions[box] for box in boxes]


@one_torch_thread()
@torch.no_grad()
def constellation(samples: Samples, box: Box) -> np.ndarray:
    """Up to 1,280 symbols from the middle of a linear modulation, after equalisation and carrier recovery."""
    frames = unit_power(_frames_of(samples, box, 1))
    baseband = to_baseband(F.pad(frames, (0, FRAME_LENGTH - frames.shape[2])))
    timing = recover_timing(linear_timing_signals(baseband))
    return constellation_points(equalise(baseband, timing.rate)).numpy()


def _classify(
    samples: Samples, boxes: Sequence[Box], predictor: Predictor, most: int
) -> dict[Box, Prediction]:
    """Predictions for the boxes that `most` frames settle, which is all of them at `_CLOSE_FRAMES`."""
    batches = [boxes[first : first + _BOXES_A_BATCH] for first in range(0, len(boxes), _BOXES_A_BATCH)]
    with thread_map(threaded=len(batches) > 1) as each:
        return dict(chain.from_iterable(each(partial(_classify_batch, samples, predictor, most), batches)))


@torch.inference_mode()
def _classify_batch(
    samples: Samples, predictor: Predictor, most: int, boxes: Sequence[Box]
) -> list[tuple[Box, Prediction]]:
    model, settled = predictor.model, []
    usual = {box: _frames_of(samples, box, most) for box in boxes}
    resampled = [_resampled_for_model(samples, box, frames, model) for box, frames in usual.items()]
    windows = torch.cat([model.classifier.windows(frames)[:, 0] for frames in resampled]).numpy()
    scores = map_frames(predictor.score, windows, model.device)
    for box, frames, stop in zip(usual, resampled, accumulate(map(len, resampled)), strict=True):
        own = map_fields(itemgetter(slice(stop - len(frames), stop)), scores)
        prediction = predictor.predict(own, frames.square().sum((1, 2)) + 1e-12)
        is_final = most == _CLOSE_FRAMES or _frames_in(box) <= most
        if is_final or prediction.confidence >= _NO_DOUBT:
            kind = prediction.label, prediction.family
            found = measure(samples, box, *kind, _complex(usual[box]))
            if is_final or found.symbol_rate or keying_of(*kind) in (None, "pulses"):
                settled.append((box, replace(prediction, measurement=found)))
    return settled


def _frames_in(box: Box) -> float:
    return (box.stop - box.start) / (usual_step(box) * FRAME_LENGTH)


def _frames_of(
    samples: Samples, box: Box, most: int, length: int = FRAME_LENGTH, step: float | None = None
) -> Tensor:
    """`cut_frames` in shape (n, 2, at most `length`), at one gain that puts their peak at 1."""
    frames = np.stack(cut_frames(samples, box, length=length, most=most, step=step))
    frames = np.stack([frames.real, frames.imag], axis=1)
    return torch.from_numpy(frames / (np.abs(frames).max() or 1))


def _resampled_for_model(samples: Samples, box: Box, usual: Tensor, model: Model) -> Tensor:
    """As much of a box as its `usual` frames hold, tuned by bandwidth or to the model's samples a symbol."""
    length, samples_per_symbol = model.classifier.length, model.origin.samples_per_symbol
    most = -(-len(usual) * FRAME_LENGTH // length)
    if samples_per_symbol is None:
        return usual if length == FRAME_LENGTH else _frames_of(samples, box, most, length)
    rate = blind_symbol_rate(samples, box, _complex(usual))
    return _frames_of(
        samples, box, most, length, 1 / (samples_per_symbol * (rate or box.bandwidth / _USUAL_BANDWIDTH))
    )


def _complex(frames: Tensor) -> np.ndarray:
    return torch.complex(*frames.unbind(1)).numpy()
