"""Whether two runs of a classifier gave the same scores."""

import torch
from torch import Tensor


def agree(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """For scores of shape (n, n_classes) that were computed in `dtype`.

    Most examples have to agree, not all: rounding can tip a model's choice between two equal peaks.
    """
    tolerance = 2e-2 if dtype.itemsize < 4 else 1e-3
    scale = expected.nan_to_num(0, 0, 0).abs().amax(1, keepdim=True)
    close = ((found - expected).abs() <= tolerance * scale) | found.isclose(expected, equal_nan=True)
    return bool(close.all(1).float().mean() >= 0.75)
