"""Running the model under attack: in evaluation mode, in batches that fit the cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch
from torch import Tensor, nn

from rfgrn.data.batches import join_batches
from rfgrn.devices import examples_per_batch
from rfgrn.errors import InputError, check_count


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
    return join_batches((function(x[part]) for part in batches(x)), len(x))


def guarded_input(x: Tensor) -> Tensor:
    """A contiguous copy of `x` with two rows or more, for someone else's module.

    Such a module may view or overwrite its input, and many squeeze away a batch of one.
    """
    return (x.expand(2, *x.shape[1:]) if len(x) == 1 else x).clone(memory_format=torch.contiguous_format)


def call(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """``function(x)`` for someone else's code, which must return one tensor with a row for each example."""
    result = function(inputs := guarded_input(x))
    if not isinstance(result, Tensor):
        raise InputError(f"the model returns a {type(result).__name__}; wrap it to return one tensor")
    if result.shape[:1] != (len(inputs),):
        raise InputError(
            f"the model returns shape {tuple(result.shape)} for {len(inputs)} examples; give a row for each"
        )
    return result[: len(x)]


def class_scores(model: nn.Module, x: Tensor) -> Tensor:
    """The model's scores, of shape (n, n_classes), after checking that they are such."""
    scores = outputs(partial(call, model), x)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise InputError(f"the model returns shape {tuple(scores.shape)}; it must score two or more classes")
    if scores.isnan().any():
        raise InputError(
            "the model returns NaN for some of x; leave out those examples, such as all-zero frames"
        )
    return scores


def count_classes(model: nn.Module, x: Tensor) -> int:
    """How many classes the model scores. As its first run, this also shows whether it suits `x`."""
    try:
        return class_scores(model, x[:1]).shape[1]
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"the model fails on two examples of x ({cause}); match its shape, type and device or, "
            "if it takes one batch size only, wrap it in rfgrn.attacks.FixedBatch"
        ) from error


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put `model` in evaluation mode, and give each of its parts its own mode back afterwards."""
    modes = {module: module.training for module in model.modules()}
    uses_cudnn = torch.backends.cudnn.enabled
    with suppress(NotImplementedError):  # torch.export has fixed the mode of its modules
        model.eval()
    if any(isinstance(module, nn.RNNBase) for module in modes):
        torch.backends.cudnn.enabled = False  # it has no gradient for them in evaluation mode
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = uses_cudnn
        for module, training in modes.items():
            module.training = training


class FixedBatch(nn.Module):
    """`module` for any number of examples, which it is given `size` at a time.

    Copies of the last example fill up the last batch.
    """

    def __init__(self, module: nn.Module, size: int) -> None:
        super().__init__()
        check_count(1, size=size)
        self.module, self.size = module, size

    def forward(self, x: Tensor) -> Tensor:
        scores = [self.module(batch.clone()).reshape(self.size, -1) for batch in full_batches(x, self.size)]
        return torch.cat(scores)[: len(x)]


def full_batches(x: Tensor, size: int) -> Tensor:
    """`x` as (count, size, ...), filled up with copies of its last example."""
    return torch.cat([x, x[-1:].expand(-len(x) % size, *x.shape[1:])]).unflatten(0, (-1, size))
