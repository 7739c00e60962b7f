"""Someone else's module as the function that a sweep tests: our examples to log probabilities."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rfgrn.attacks.model import guarded_input
from rfgrn.data.images import CHANNELS
from rfgrn.data.kinds import kind_of
from rfgrn.grn.inputs import INPUTS, mean_over_windows

Shape = Sequence[int | None]  # of one example; None is an axis of any size

_SINGLE = "1"

_LEAST_PROBABILITY = 1e-30  # its reciprocal, which is in the gradient, is still far from overflowing
_LEAST_LOGIT = -1e30  # -inf would spoil the mean over windows


class _Kind(NamedTuple):
    axes: str  # in the package's order: channel, then sample or height and width
    channels: tuple[int, ...]
    patterns: tuple[str, ...]  # the commonest first


_KINDS = {
    "frames": _Kind("cs", (2,), ("cs", "1cs", "sc", "cs1", "c1s", "1sc", "sc1", "s1c")),
    "images": _Kind("chw", tuple(CHANNELS), ("chw", "hwc", "hw")),
}


class Layout(NamedTuple):
    """One way to present examples.

    Attributes
    ----------
    shape : tuple of int
        Of the examples that the model takes, in the package's order of axes.
    order : tuple of int
        Those axes, in the model's order.
    input_shape : tuple of int
        Of one of the model's inputs.
    """

    shape: tuple[int, ...]
    order: tuple[int, ...]
    input_shape: tuple[int, ...]

    def arrange(self, x: Tensor) -> Tensor:
        """Examples of `shape` as the model's inputs."""
        return x.permute(0, *(1 + axis for axis in self.order)).reshape(len(x), *self.input_shape)


def layouts(given: tuple[int, ...], declared: Shape | None) -> Iterator[Layout]:
    """Each layout that suits examples of the `given` shape and, if there is one, the `declared` input."""
    kind = _KINDS[kind_of(given).name]
    for pattern in kind.patterns:
        if declared is not None and len(declared) != len(pattern):
            continue
        fixed = [(axis, size) for axis, size in zip(pattern, declared or (), strict=False) if size]
        sizes = dict(zip(kind.axes, given, strict=True)) | dict(fixed)
        sizes |= {axis: 1 for axis in (_SINGLE, "c") if axis == _SINGLE or axis not in pattern}
        channels, *extent = shape = tuple(sizes[axis] for axis in kind.axes)
        is_possible = channels in kind.channels and min(extent) > max(kind.channels)
        if is_possible and all(sizes[axis] == size for axis, size in fixed):
            order = sorted(range(len(shape)), key=lambda place: pattern.find(kind.axes[place]))
            yield Layout(shape, tuple(order), tuple(sizes[axis] for axis in pattern))


def shape_text(shape: Shape) -> str:
    """Such as "(n, 2, 128)"."""
    return f"(n, {', '.join(str(size or 'any') for size in shape)})"


def agree(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Whether two runs gave the same scores, of shape (n, n_classes), when computing in `dtype`.

    Most examples have to agree, not all: rounding can tip a model's choice between two equal peaks.
    """
    tolerance = 2e-2 if dtype.itemsize < 4 else 1e-3
    scale = expected.nan_to_num(0, 0, 0).abs().amax(1, keepdim=True)
    close = ((found - expected).abs() <= tolerance * scale) | found.isclose(expected, equal_nan=True)
    return bool(close.all(1).float().mean() >= 0.75)


class Adapter(nn.Module):
    """A module behind a layout, and one of its outputs.

    Attributes
    ----------
    output : int
        The place of the class scores among `outputs`.
    gives_probabilities : bool
        Otherwise they are logits or log probabilities, which a log softmax treats alike.
    """

    def __init__(
        self, module: nn.Module, layout: Layout, output: int = 0, gives_probabilities: bool = False
    ) -> None:
        super().__init__()
        self.module, self.layout = module, layout
        self.output, self.gives_probabilities = output, gives_probabilities
        # The widest, since a model may keep its weights in half precision and all else in single.
        floats = [weights.dtype for weights in module.parameters() if weights.is_floating_point()]
        self.dtype = max(floats, key=lambda dtype: dtype.itemsize, default=torch.float32)

    def forward(self, x: Tensor) -> Tensor:
        """Examples of any size to (n, n_classes): the mean over windows, weighted by their power."""
        if x.shape[1:] == self.layout.shape:
            return self._logits(x).log_softmax(1)
        cut = self.windows(x)
        mean = mean_over_windows(lambda windows: self._logits(windows).log_softmax(1), cut)
        return mean if cut.shape[1] == 1 else mean.log_softmax(1)

    def windows(self, x: Tensor) -> Tensor:
        """Views of the shape that the module takes, as our own models make them: (n, count, *shape)."""
        return INPUTS[kind_of(x.shape[1:]).name].windows(x, self.layout.shape)

    def outputs(self, x: Tensor) -> list[Tensor]:
        """Each tensor that the module returns with a row of numbers for each example, as (n, width)."""
        inputs = guarded_input(self.layout.arrange(x)).to(self.dtype)
        return [
            values.reshape(len(inputs), -1)[: len(x)].float()
            for values in _tensors(self.module(inputs))
            if values.is_floating_point() and values.shape[:1] == (len(inputs),)
        ]

    def _logits(self, x: Tensor) -> Tensor:
        if not self.gives_probabilities:
            return self.outputs(x)[self.output].clamp_min(_LEAST_LOGIT)
        with _LastSoftmax() as softmax:
            probabilities = self.outputs(x)[self.output]
        return softmax.undo(probabilities).clamp_min(_LEAST_LOGIT)


class _LastSoftmax(TorchFunctionMode):
    """Watches for the logits that a module turns into probabilities.

    A sure model's probabilities round to 0 and 1, and their logarithms have no gradient left. An attack on
    those would fail, and the model would look robust.
    """

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "") in ("softmax", "exp") and args:
            self._calls = [*self._calls[-1:], (args[0], result)]  # one more may serve a second output
        return result

    def undo(self, probabilities: Tensor) -> Tensor:
        """The logits of (n, n_classes) probabilities: those that were seen, or else their logarithms."""
        n, n_classes = probabilities.shape
        for logits, result in self._calls:
            fits = result.is_floating_point() and result.numel() == max(n, 2) * n_classes
            if fits and torch.equal(result.reshape(-1, n_classes)[:n].float(), probabilities):
                return logits.reshape(-1, n_classes)[:n].float()
        return probabilities.clamp_min(_LEAST_PROBABILITY).log()


def _tensors(returned: object) -> Iterator[Tensor]:
    if isinstance(returned, Tensor):
        yield returned
    elif isinstance(returned, Mapping | tuple | list):
        for part in returned.values() if isinstance(returned, Mapping) else returned:
            yield from _tensors(part)
