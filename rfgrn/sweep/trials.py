"""What a cell of a sweep computes. Each trial gives tensors with the cell's frames on their last axis."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.attacks.gradient import blind_examples
from rfgrn.attacks.model import call, class_scores, outputs
from rfgrn.checkpoint import Tensors
from rfgrn.grn.classifier import own_lengths
from rfgrn.sweep.budgets import Budgets, by_length
from rfgrn.sweep.networks import AttackTarget

Attack = Callable[..., Tensor]


class Batch(NamedTuple):
    """A cell's frames on their device, their classes as the data numbers them, and the model under test."""

    x: Tensor
    labels: np.ndarray
    network: AttackTarget
    seed: int

    @property
    def module(self) -> nn.Module:
        return self.network.module

    @property
    def truth(self) -> Tensor:
        """The right output for each frame."""
        return torch.tensor(self.network.numbers[self.labels], device=self.x.device)

    def some(self, mask: Tensor) -> Batch:
        """Fewer frames."""
        return self._replace(x=self.x[mask], labels=self.labels[mask.cpu().numpy()])

    def attacked(self, attack: Attack, budget: Budget) -> Tensor:
        """What `attack` makes of the frames."""
        return attack(self.module, self.x, self.truth, budget, seed=self.seed)

    def is_right(self, perturbed: Tensor) -> Tensor:
        """Whether the model classifies each frame correctly in this form. A score of NaN is wrong."""
        best = outputs(partial(call, self.module), perturbed).max(1)
        return (best.indices == self.truth) & ~best.values.isnan()


def clean(batch: Batch) -> Tensors:
    """The most probable class, and its probability."""
    best = class_scores(batch.module, batch.x).max(1)
    return {"predicted": best.indices, "confidence": best.values.exp()}


def one_step(
    batch: Batch,
    attack: Attack,
    budgets: Budgets,
    levels: list[float],
    signs: bool,
    source: AttackTarget | None,
) -> Tensors:
    """One perturbation, scaled to each level. It is made on `source`, if that is the attacker's own model.

    Its direction does not depend on the budget, so it is found once, at a size that rounding cannot blur.
    """
    x, made_on = batch.x, batch._replace(network=source or batch.network)
    made_on.module.to(x.device)
    direction = made_on.attacked(attack, budgets.budget(x, budgets.unbounded, signs=signs)) - x
    correct, ssim = [], []
    for level in levels:
        budget = budgets.budget(x, level, signs=signs)
        perturbed = budget.apply(x, budget.full_step(direction))
        correct.append(batch.is_right(perturbed))
        if budgets.similarity is not None:
            ssim.append(budgets.similarity(x, perturbed))
    return {"correct": torch.stack(correct)} | ({"ssim": torch.stack(ssim)} if ssim else {})


def iterated(batch: Batch, attack: Attack, budgets: Budgets, upward: bool) -> Tensors:
    """An attack at each level. A perturbation that fools a frame counts for every budget that it fits in."""
    levels = batch.x.new_tensor(budgets.levels, dtype=torch.float64)
    fooled_at = torch.where(batch.is_right(batch.x), torch.inf, -torch.inf).double()
    hopeless = torch.zeros_like(fooled_at, dtype=torch.bool)
    ssim = batch.x.new_full((len(levels), len(batch.x)), torch.nan)
    for place, level in sorted(enumerate(budgets.levels), reverse=not upward):
        going = (fooled_at > level) & ~hopeless
        if not going.any():
            continue
        part = batch.some(going)
        perturbed = part.attacked(attack, budgets.budget(part.x, level))
        correct = part.is_right(perturbed)
        used = budgets.used(part.x, perturbed).clamp(max=level)  # over it only by rounding
        fooled_at[going] = torch.where(correct, fooled_at[going], used)
        hopeless[going] = correct & (not upward)
        if budgets.similarity is not None:
            ssim[place, going] = budgets.similarity(part.x, perturbed).to(ssim)
    return {"correct": fooled_at > levels[:, None]} | ({} if budgets.similarity is None else {"ssim": ssim})


def unbounded(batch: Batch, budgets: Budgets) -> Tensors:
    """PGD with enough to replace each frame by any other."""
    return {"correct": batch.is_right(batch.attacked(attacks.pgd, budgets.unbounded_budget(batch.x)))}


def blind(batch: Batch) -> Tensors:
    """Which frames have a useless gradient."""
    return {"blind": blind_examples(batch.module, batch.x, batch.truth)}


def waveform(batch: Batch, budgets: Budgets) -> Tensors:
    """One universal waveform for all budgets, fitted at the largest."""
    return {"waveform": batch.attacked(attacks.fit_universal, budgets.budget(batch.x, budgets.levels[-1]))}


def certificates(batch: Batch, noise_db: float, power: float, padded: bool) -> Tensors:
    """The PSR up to which the smoothed model is provably right on each frame; -inf if nowhere.

    Smoothing works at unit power. A model may not normalise, so it gets the data's usual `power`.
    """
    x, gain = batch.x, (power / (1 + 10 ** (noise_db / 10))) ** 0.5
    lengths = own_lengths(x) if padded else torch.full((len(x),), x.shape[2], device=x.device)
    psr_db = torch.empty(len(x), dtype=torch.float64)
    for rows, length in by_length(lengths):
        restored = nn.Sequential(_Gain(gain), nn.ZeroPad1d((0, x.shape[2] - length)), batch.module).eval()
        proof = attacks.certify(restored, x[rows, :, :length], noise_db=noise_db, seed=batch.seed + length)
        is_right = proof.labels == batch.truth[rows].cpu().numpy()
        psr_db[rows.cpu()] = torch.tensor(np.where(is_right, proof.radius_psr_db, -np.inf))
    return {"psr_db": psr_db}


class _Gain(nn.Module):
    def __init__(self, gain: float) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        return self.gain * x
