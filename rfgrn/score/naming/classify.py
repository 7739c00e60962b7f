"""Classifying the detected transmissions, and measuring their parameters."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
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
from rfgrn.grn.signature import Figures, figures_of
from rfgrn.radio.box import Box
from rfgrn.radio.dsp import Samples
from rfgrn.radio.names import family
from rfgrn.radio.parameters.estimators import blind_symbol_rate, keying_of, measure
from rfgrn.radio.parameters.measurement import Measurement
from rfgrn.radio.parameters.ofdm import cyclic_prefix_evidence
from rfgrn.radio.sync.baseband import to_baseband
from rfgrn.radio.sync.symbols import constellation_points, equalise
from rfgrn.radio.sync.timing import linear_timing_signals, recover_timing
from rfgrn.radio.tuning import FRAME_LENGTH, cut_frames, usual_step
from rfgrn.score.naming.pooling import Predictor
from rfgrn.score.naming.prediction import Prediction
from rfgrn.threads import thread_map

_USUAL_BANDWIDTH = 1.2  # in symbol rates

# A burst gets a quick look, and a close one only if that leaves doubt. A long transmission may change.
_QUICK_FRAMES, _CLOSE_FRAMES, _LONG_FRAMES = 2, 8, 16
_WEAK_FRAMES, _WEAK_DB = 32, 3.0  # where noise causes the errors, more frames average them out
_NO_DOUBT = 0.97
_BOXES_A_BATCH = 24


@one_torch_thread()  # more would gain little on such small tensors
def classify_signals(
    samples: Samples, boxes: Sequence[Box], model: Model, *, rate_hz: float | None = None
) -> list[Prediction]:
    """A prediction, with its measurement, for each box. Taught devices are told apart by `rate_hz`."""
    predictor, bursts = Predictor(model, rate_hz), [box for box in boxes if _frames_in(box) <= _LONG_FRAMES]
    weak = [box for box in boxes if predictor.accumulates and box.snr_db < _WEAK_DB]
    predictions = _classify(samples, weak, predictor, _WEAK_FRAMES)
    predictions |= _classify(
        samples, [box for box in bursts if box not in predictions], predictor, _QUICK_FRAMES
    )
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
    """Predictions for the boxes that `most` frames settle, which is all of them from `_CLOSE_FRAMES` on."""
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
        energy = frames.square().sum((1, 2)) + 1e-12
        measured_as = cache(partial(_measured_as, samples, box, frames=_complex(usual[box])))
        figures = partial(_figures_as, measured_as, box, predictor.rate_hz) if predictor.rate_hz else None
        prediction = predictor.predict(own, energy, partial(cyclic_prefix_evidence, samples, box), figures)
        is_final = most >= _CLOSE_FRAMES or _frames_in(box) <= most
        if is_final or prediction.confidence >= _NO_DOUBT:
            signature = model.signatures.get(prediction.label)
            found = measured_as(label := signature.modulation if signature else prediction.label)
            if signature:
                found = replace(found, values={"modulation": label, **found.values})
            if is_final or found.symbol_rate or keying_of(label, prediction.family) in (None, "pulses"):
                settled.append((box, replace(prediction, measurement=found)))
    return settled


def _measured_as(samples: Samples, box: Box, label: str, frames: np.ndarray) -> Measurement:
    return measure(samples, box, label, family(label), frames)


def _figures_as(measured_as: Callable[[str], Measurement], box: Box, rate_hz: float, label: str) -> Figures:
    return figures_of(measured_as(label), box, rate_hz)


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
