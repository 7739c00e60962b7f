"""Naming the transmissions that were found, and measuring their symbols."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import torch

from rfgrn.devices import one_torch_thread
from rfgrn.grn.batches import map_frames
from rfgrn.grn.model import Model
from rfgrn.radio.blind.clocks import linear_beats, strongest_clock
from rfgrn.radio.blind.symbols import equalised, steadied
from rfgrn.radio.box import Box
from rfgrn.radio.samples import Samples
from rfgrn.radio.tuning import FRAME_LENGTH, usual_step
from rfgrn.score.framing import KEYED, as_expected, frames_of, padded_series, symbol_rate
from rfgrn.score.pooling import Naming, Pool
from rfgrn.threads import thread_map

# A burst gets a quick look, and a close one only if that leaves doubt. A long transmission may change.
_QUICK_FRAMES, _CLOSE_FRAMES, _LONG_FRAMES = 2, 8, 16
_NO_DOUBT = 0.97
_BOXES_A_BATCH = 24


@one_torch_thread()  # more would gain little on such small tensors
def name_signals(samples: Samples, boxes: Sequence[Box], model: Model) -> list[Naming]:
    """A verdict and a symbol rate for each box."""
    pool, bursts = Pool(model), [box for box in boxes if _frames_in(box) <= _LONG_FRAMES]
    namings = _look(samples, bursts, pool, _QUICK_FRAMES)
    namings |= _look(samples, [box for box in boxes if box not in namings], pool, _CLOSE_FRAMES)
    return [namings[box] for box in boxes]


@one_torch_thread()
@torch.no_grad()
def constellation(samples: Samples, box: Box) -> np.ndarray:
    """Up to 1,280 symbols from the middle of a linear modulation, equalised and held still."""
    series = padded_series(frames_of(samples, box, 1))
    return steadied(equalised(series, strongest_clock(linear_beats(series)).rate)).numpy()


def _look(samples: Samples, boxes: Sequence[Box], pool: Pool, most: int) -> dict[Box, Naming]:
    """The boxes that `most` frames settle, which is all of them at the closest look."""
    batches = [boxes[first : first + _BOXES_A_BATCH] for first in range(0, len(boxes), _BOXES_A_BATCH)]
    with thread_map(threaded=len(batches) > 1) as each:
        return dict(chain.from_iterable(each(partial(_name_batch, samples, pool, most), batches)))


@torch.inference_mode()
def _name_batch(samples: Samples, pool: Pool, most: int, boxes: Sequence[Box]) -> list[tuple[Box, Naming]]:
    model, named = pool.model, []
    usual = {box: frames_of(samples, box, most) for box in boxes}
    judged = [as_expected(samples, box, frames, model) for box, frames in usual.items()]
    windows = torch.cat([model.classifier.windows(frames)[:, 0] for frames in judged]).numpy()
    evidence = map_frames(pool.evidence, windows, model.device).split(list(map(len, judged)))
    for box, frames, said in zip(usual, judged, evidence, strict=True):
        naming = pool.verdict(said, frames.square().sum((1, 2)) + 1e-12)
        is_final = most == _CLOSE_FRAMES or _frames_in(box) <= most
        if is_final or naming.confidence >= _NO_DOUBT:
            kind = naming.label if naming.label in KEYED else naming.family
            rate = symbol_rate(samples, box, usual[box], kind) if kind in KEYED else None
            if is_final or rate or naming.family not in KEYED:
                named.append((box, replace(naming, symbol_rate=rate)))
    return named


def _frames_in(box: Box) -> float:
    return (box.stop - box.start) / (usual_step(box) * FRAME_LENGTH)
