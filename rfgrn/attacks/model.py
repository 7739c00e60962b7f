"""Running the model under attack: in evaluation mode, in batches that fit the cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rfgrn.devices import examples_per_batch
from rfgrn.errors import InputError


def batch_size(x: Tensor) -> int:
    """How many examples like those of `x` to give a model at once."""
    return examples_per_batch(x.shape[1:], x.device)


def batches(x: Tensor) -> list[slice]:
    """Slices of nearly equal size that cover the rows of `x`."""
    count = -(-len(x) // batch_size(x))
    return [slice(len(x) * i // count, len(x) * (i + 1) // count) for i in range(count)]


@torch.no_grad()
def outputs(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """``function(x)``, computed batch by batch."""
    return torch.cat([function(x[part]) for part in batches(x)])


def class_scores(model: nn.Module, x: Tensor) -> Tensor:
    """The model's scores, of shape (n, n_classes), after checking that they are such."""
    scores = outputs(model, x)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise InputError(f"the model returns shape {tuple(scores.shape)}; it must score two or more classes")
    if scores.isnan().any():
        raise InputError(
            "the model returns NaN for some of x; leave out those examples, such as all-zero frames"
        )
    return scores


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put `model` in evaluation mode, and give each of its parts its own mode back afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
