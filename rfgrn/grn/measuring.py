"""Taking a staged network's measurements once, so that training runs only its learned layers."""

from functools import partial

import numpy as np

from rfgrn.data.rows import Rows, Selection
from rfgrn.grn.batches import map_frames
from rfgrn.grn.checkpoint import Checkpoint, Tensors
from rfgrn.grn.classifier import Classifier
from rfgrn.progress import Progress

_BLOCK = 4096  # frames a checkpoint
_STAGE = "measurements"


def measure(classifier: Classifier, x: Rows, checkpoint: Checkpoint, progress: Progress) -> np.ndarray:
    """The readings of all frames, of shape (n, n_values).

    They are saved under what the first few come to and not under the recipe, so every training on these
    frames shares them.
    """
    n = x.shape[0]

    def read(start: int, count: int) -> Tensors:
        frames = Selection(x, np.arange(start, min(start + count, n)))
        return {"readings": map_frames(classifier.reader.read, frames, classifier.log_prior.device)}

    first = read(0, 8)["readings"].numpy()
    checkpoint, readings = checkpoint.narrowed(_STAGE, first), np.empty((n, first.shape[1]), np.float32)
    for start in range(0, n, _BLOCK):
        progress(_STAGE, start, n, "")
        block = checkpoint.once(f"{_STAGE} {start}", partial(read, start, _BLOCK))
        readings[start : start + _BLOCK] = block["readings"].numpy()
    progress(_STAGE, n, n, "")
    return readings
