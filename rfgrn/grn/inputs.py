"""How a model treats each kind of example. All else in training and scoring is the same for both."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.data.batches import Result, map_fields
from rfgrn.data.images import check_image_shape
from rfgrn.data.transforms import VECTORS, centred, image_profile, profile, resized, unit_power

_Transform = Callable[[Tensor], Tensor]


class Inputs(NamedTuple):
    """The transforms and constants for one kind of example.

    Attributes
    ----------
    normalise : callable
        Examples to what the network sees.
    profile : callable
        Examples to a short vector of summary features.
    vectors : mapping of str to callable
        The other transforms from examples to vectors that a recipe's `input_vector` may name.
    windows : callable
        Examples of any size, and the trained shape, to views of that shape: (n, count, *shape).
    level : callable
        Examples to a scale at which their windows' powers can be compared.
    network_axis : int
        The axis of an example whose size a network is built for.
    batch_positions : int
        Samples or pixels in a training batch.
    feature_spread : float
        The features' standard deviation in a joint vector, as the head found them; a profile's is about 1.
    confidence_weight : float
        How much the log probability of the answer adds to the log density, in the open-set score.
        A network is overconfident on out-of-distribution signals, but less so on such images.
    """

    normalise: _Transform
    profile: _Transform
    vectors: Mapping[str, _Transform]
    windows: Callable[[Tensor, tuple[int, ...]], Tensor]
    level: _Transform
    network_axis: int
    batch_positions: int
    feature_spread: float
    confidence_weight: float


def windows(frames: Tensor, length: int) -> Tensor:
    """Evenly spaced windows that cover each frame, of shape (n, count, 2, length).

    A frame that is too short is repeated to fill its one window.
    """
    available = frames.shape[2]
    starts = torch.linspace(0, max(available - length, 0), -(-available // length)).round().long()
    samples = (starts[:, None] + torch.arange(length)) % available
    return frames[:, :, samples.to(frames.device)].transpose(1, 2)


def mean_over_windows[T: Result](function: Callable[[Tensor], T], cut: Tensor) -> T:
    """The mean of `function` over each example's windows, of shape (n, count, *shape), weighted by power.

    A sum would treat windows as independent evidence, but they share one channel and one mismatch.
    """
    if cut.shape[1] == 1:
        return function(cut[:, 0])
    power = cut.double().square().flatten(2).sum(2)
    # A model that normalises its input would give NaN for a window of padding.
    used = (power != 0) | (power == 0).all(1, keepdim=True)

    def by_window(values: Tensor) -> Tensor:
        return values.new_zeros(*used.shape, *values.shape[1:]).index_put((used,), values)

    return weighted_mean(map_fields(by_window, function(cut[used])), power)


def weighted_mean[T: Result](values: T, weights: Tensor) -> T:
    """The mean over axis 1 of values of shape (n, count, ...), with weights of shape (n, count)."""
    shares = F.normalize(weights, p=1, eps=torch.finfo(weights.dtype).tiny)
    return map_fields(lambda each: torch.einsum("nw,nw...->n...", shares.to(each.dtype), each), values)


def _whole_image(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    check_image_shape(images.shape[1:], "x, with channels first")
    return resized(images, shape)[:, None]


INPUTS = {
    "frames": Inputs(
        normalise=unit_power,
        profile=profile,
        vectors=VECTORS,
        windows=lambda frames, shape: windows(frames, shape[1]),
        level=unit_power,
        network_axis=1,
        batch_positions=1 << 15,
        feature_spread=2.0,
        confidence_weight=0.0,
    ),
    "images": Inputs(
        normalise=centred,
        profile=image_profile,
        vectors={"pixels": torch.nn.Flatten()},
        windows=_whole_image,
        level=torch.nn.Identity(),
        network_axis=0,
        batch_positions=1 << 16,
        feature_spread=0.25,
        confidence_weight=60.0,
    ),
}
