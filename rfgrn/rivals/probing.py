"""Finding out, on a few labelled examples, how a rival takes its input and gives its answer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from rfgrn.attacks.gradient import blind_examples
from rfgrn.attacks.model import batches, outputs
from rfgrn.data.kinds import kind_of
from rfgrn.errors import InputError
from rfgrn.rivals.adapter import Adapter, Layout, Shape, agree, layouts, shape_text

_CLEARLY_BETTER = 0.05  # in accuracy; less leaves the commoner layout, or the earlier output, in place
_SUM_TOLERANCE = 0.02  # passes probabilities in half precision
_SIGMAS = 3


class Probed(NamedTuple):
    """A rival that works, and the output that won for each example."""

    adapter: Adapter
    answers: np.ndarray


def probe(
    module: nn.Module, declared: Shape | None, n_classes: int, x: Tensor, y: np.ndarray, truth: np.ndarray
) -> Probed:
    """The layout and output in which `module` does best on `x`.

    Running is no proof of a layout: a model that flattens or pools its input runs on a wrong one too. The
    outputs `truth` that should win may be in the wrong order, so telling the classes `y` apart counts too.
    """
    kind, failures = kind_of(x.shape[1:]), []
    adapters: list[tuple[int, Adapter]] = []
    for layout in layouts(x.shape[1:], declared):
        try:
            adapters += _adapters(module, layout, x)
        except Exception as error:  # it is their code, which may raise anything
            failures.append(f"fails on inputs of shape {shape_text(layout.input_shape)} ({_gist(error)})")
    if not adapters:
        raise InputError(_why_none(failures, declared, kind.name))
    if not (suited := [adapter for width, adapter in adapters if width == n_classes]):
        widths = " or ".join(map(str, sorted({width for width, _ in adapters})))
        raise InputError(
            f"gives {widths} scores an example, for {n_classes} classes; name the class of each score, "
            "in order, with --classes or Rival(classes=...)"
        )
    found = [
        Probed(adapter, scores.argmax(1).numpy())
        for adapter in suited
        if not (scores := outputs(adapter, x)).isnan().any()
    ]
    if not found:
        raise InputError(f"gives NaN for some of these {kind.name}; check the scale that it expects")
    merits = [
        np.mean([answers == truth, _best_order(y, answers, n_classes)[answers] == y]) for _, answers in found
    ]
    return next(p for p, merit in zip(found, merits, strict=True) if merit >= max(merits) - _CLEARLY_BETTER)


def _best_order(y: np.ndarray, answers: np.ndarray, n_outputs: int) -> np.ndarray:
    """The class for each output, all different, that makes the most `answers` right."""
    counts = np.zeros((n_outputs, max(n_outputs, y.max() + 1)))
    np.add.at(counts, (answers, y), 1)
    return linear_sum_assignment(counts + np.eye(*counts.shape) / (2 * n_outputs), maximize=True)[1]


def better_order(truth: np.ndarray, answers: np.ndarray, n_outputs: int) -> np.ndarray | None:
    """What each output really stands for, if that is clearly not itself.

    Some order always fits better by luck, so one that is fitted to half of the examples must win a sign
    test on the other half.
    """
    fitted = _best_order(truth[::2], answers[::2], n_outputs)
    gains = (fitted[answers] == truth)[1::2].astype(int) - (answers == truth)[1::2]
    is_clear = gains.sum() > _SIGMAS * np.count_nonzero(gains) ** 0.5
    return _best_order(truth, answers, n_outputs) if is_clear else None


@torch.no_grad()
def is_steady(adapter: Adapter, x: Tensor) -> bool:
    """Whether an example gets the same scores again, in other company."""
    x = x[:: len(batches(x))]  # one batch, of every class
    together, apart = adapter(x), torch.cat([adapter(part) for part in x.split(-(-len(x) // 8))])
    return agree(apart, together, adapter.dtype)


def why_no_gradients(adapter: Adapter, x: Tensor) -> str | None:
    """None if a useful gradient reaches most of the inputs."""
    x = x[:: len(batches(x))]  # one batch, of every class
    try:
        blind = blind_examples(adapter, x, outputs(adapter, x).argmax(1))
    except RuntimeError, InputError:
        return "torch finds none from its scores to its input"
    if 2 * blind.sum() > len(x):
        return f"they are masked: not finite, or zero, on {blind.double().mean():.0%} of a sample"
    return None


@torch.no_grad()
def _adapters(module: nn.Module, layout: Layout, x: Tensor) -> Iterator[tuple[int, Adapter]]:
    """For each output, its width and an adapter. Logits come first, since they have lost nothing."""
    plain = Adapter(module, layout)
    returned = plain.outputs(plain.windows(x[batches(x)[0]])[:, 0])
    are_probabilities = [
        bool((values >= 0).all() and ((values.sum(1) - 1).abs() < _SUM_TOLERANCE).all())
        for values in returned
    ]
    if not any(values.shape[1] > 1 for values in returned):
        raise ValueError("it returns no row of class scores")
    for place in np.argsort(are_probabilities, kind="stable").tolist():
        yield returned[place].shape[1], Adapter(module, layout, place, are_probabilities[place])


def _why_none(failures: list[str], declared: Shape | None, examples: str) -> str:
    if declared is None:
        return (
            f"{failures[0]}, and in the other usual layouts; if it takes {examples} of another size, "
            "give it as Rival(module, input_shape=...)"
        )
    if failures:
        return f"{failures[0]}; give a model that scores each class of a batch of {examples}"
    return (
        f"takes inputs of shape {shape_text(declared)}, which is no known layout of {examples}; "
        f"give a model of raw {examples}, with any other step inside it"
    )


def _gist(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
