"""Taking a staged network's measurements once, so that training runs only its learned layers."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rfgrn.data.rows import Rows, Selection
from rfgrn.grn.batches import map_frames
from rfgrn.grn.checkpoint import Checkpoint, Tensors
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.run import Run

MOST_MEASURED = 300_000  # frames, whose readings take 2 GB; those of a larger set are taken batch by batch
_BLOCK = 4096  # frames a checkpoint
_STAGE = "measurements"


def measure(run: Run, classifier: Classifier, x: Rows, checkpoint: Checkpoint) -> np.ndarray:
    """The readings of all frames, of shape (n, n_values).

    They are saved under what the first few come to and not under the recipe, so every training on these
    frames shares them.
    """
    n = x.shape[0]

    def read(start: int, count: int) -> Tensors:
        frames = Selection(x, np.arange(start, min(start + count, n)))
        return {"readings": map_frames(classifier.reader.read, frames, run.device)}

    def blocks(starts: Sequence[int]) -> Iterator[Tensors]:
        return (checkpoint.once(f"{_STAGE} {start}", partial(read, start, _BLOCK)) for start in starts)

    first = read(0, 8)["readings"].numpy()
    checkpoint, readings = checkpoint.narrowed(_STAGE, first), np.empty((n, first.shape[1]), np.float32)
    for done in range(0, n, run.team.size * _BLOCK):
        run.progress(_STAGE, done, n, "")
        starts = range(done, n, _BLOCK)[: run.team.size]
        for start, block in zip(starts, run.team.shared(blocks, starts), strict=True):
            readings[start : start + _BLOCK] = block["readings"].numpy()
    run.progress(_STAGE, n, n, "")
    return readings
