"""How a model treats each kind of example. All else in training and scoring is the same for both."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from rfgrn.data.image_transforms import centred, image_profile, resized, shifted, warped
from rfgrn.data.images import check_image_shape
from rfgrn.data.transforms import profile, stacked_iq, unit_power
from rfgrn.grn.training.adversary import FrameAdversary, ImageAdversary
from rfgrn.grn.training.augmentation import augment

Transform = Callable[[Tensor], Tensor]


class Inputs(NamedTuple):
    """One kind's row.

    Attributes
    ----------
    normalise : callable
        Examples to what the network sees.
    profile, raw_vector : callable
        Examples to what input densities model: a short description, or every value as in the paper.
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
        How much the log probability of the answer adds to the log density, in telling unknown examples.
        A network is sure of strange signals, but hesitates over strange images.
    """

    normalise: Transform
    profile: Transform
    raw_vector: Transform
    augmentations: Mapping[str, Callable[[Tensor, torch.Generator], Tensor]]
    adversary: type[FrameAdversary] | type[ImageAdversary]
    windows: Callable[[Tensor, tuple[int, ...]], Tensor]
    level: Transform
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


def _whole_image(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    check_image_shape(images.shape[1:], "x, with channels first")
    return resized(images, shape)[:, None]


INPUTS = {
    "frames": Inputs(
        normalise=unit_power,
        profile=profile,
        raw_vector=stacked_iq,
        augmentations={"default": augment, "phase": partial(augment, backwards=0.0)},
        adversary=FrameAdversary,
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
        raw_vector=torch.nn.Flatten(),
        augmentations={"default": shifted, "warp": warped},
        adversary=ImageAdversary,
        windows=_whole_image,
        level=torch.nn.Identity(),
        network_axis=0,
        batch_positions=1 << 16,
        feature_spread=0.25,
        confidence_weight=60.0,
    ),
}
