"""Data augmentation: random changes to an example that keep its class."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import RowSubset, chunks
from rfgrn.data.transforms import shifted, warped
from rfgrn.errors import InputError

_Augmentation = Callable[[Tensor, torch.Generator], Tensor]

_VALUES = 1 << 19  # samples that are looked at
_SIGNIFICANCE = 6.0  # standard errors
_LEAST_EFFECT = 0.5  # standard deviations


def augment(frames: Tensor, generator: torch.Generator, *, backwards: float = 0.5) -> Tensor:
    """Give each frame a random carrier phase, and play a share of them backwards.

    A reversed frame is also conjugated, which keeps its spectrum and so the side of a sideband.
    """
    turn, coin = torch.rand(2, len(frames), 1, generator=generator).to(frames.device)
    iq = torch.complex(*frames.unbind(1))
    iq = torch.where(coin < 1 - backwards, iq, iq.flip(1).conj()) * torch.exp(2j * torch.pi * turn)
    return torch.stack([iq.real, iq.imag], dim=1)


_AUGMENTATIONS: dict[str, dict[str, _Augmentation]] = {
    "frames": {"default": augment, "phase": partial(augment, backwards=0.0)},
    "images": {"default": shifted, "warp": warped},
}


def choose_augmentation(name: str, kind: str) -> _Augmentation:
    """The augmentation of that name for frames or for images."""
    if name not in (named := _AUGMENTATIONS[kind]):
        raise InputError(f"augmentation is {name!r}; for {kind}, choose from {', '.join(named)}")
    return named[name]


def has_mirrored_classes(data: Dataset) -> bool:
    """Whether time runs one way in one class and the other way in another, as in up- and down-chirps.

    Playing frames backwards would erase that difference.
    """
    most, directions = max(2, _VALUES // (data.x.shape[2] * len(data.classes))), []
    for label in np.unique(data.y):
        rows = np.flatnonzero(data.y == label)
        sample = RowSubset(data.x, rows[:: -(-len(rows) // most)])
        odd = np.concatenate([_odd_moments(chunk) for chunk in chunks(sample)])
        least = max(_LEAST_EFFECT, _SIGNIFICANCE / np.sqrt(len(odd))) * odd.std(0) + 1e-4  # over rounding
        directions.append(np.sign(odd.mean(0)) * (np.abs(odd.mean(0)) > least))
    return bool((np.ptp(directions, axis=0) == 2).any())


def _odd_moments(frames: np.ndarray) -> np.ndarray:
    """At lags of 1, 2, 4, ...: how the frequency and the power rise. Reversal negates each."""
    iq = frames[:, 0].astype(float) + 1j * frames[:, 1]
    iq /= np.sqrt(np.mean(np.abs(iq) ** 2, axis=1, keepdims=True))
    moments = []
    for lag in 2 ** np.arange(int(np.log2(iq.shape[1] / 2))):
        turns = iq[:, lag:] * iq[:, :-lag].conj()
        moments.append((turns[:, lag:] * turns[:, :-lag].conj()).imag.mean(1))
        moments.append(((np.abs(iq[:, lag:]) - np.abs(iq[:, :-lag])) ** 3).mean(1))
    return np.transpose(moments)
