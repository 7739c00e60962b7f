"""The ways in which other people's models lay out their input."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from rfgrn.data.images import CHANNELS
from rfgrn.data.kinds import kind_of

Shape = Sequence[int | None]  # of one example; None is an axis of any size

_SINGLE = "1"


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
