"""Running every attack at every budget on one model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.attacks.model import outputs
from rfgrn.data.dataset import Dataset
from rfgrn.grn.batches import as_tensor, map_frames
from rfgrn.grn.model import Model
from rfgrn.grn.readers import own_lengths
from rfgrn.progress import Progress
from rfgrn.sweep.attackers import Attacker, Kind, Knowledge, attacker
from rfgrn.sweep.budgets import Budgets
from rfgrn.sweep.results import Outcome
from rfgrn.sweep.selection import class_numbers
from rfgrn.sweep.settings import CLEAN, WORST, Settings

_CHUNK_VALUES = 1 << 22  # of frames in memory at once


@dataclass(frozen=True, eq=False)
class Bench:
    """What every model of a sweep is tried on.

    Attributes
    ----------
    broad, sample : ndarray
        The test rows for one-step attacks, and the fewer among them for iterated ones.
    unbounded, certified : ndarray
        Strong test rows for the attack without a real limit, and for randomised smoothing.
    """

    test: Dataset
    broad: np.ndarray
    sample: np.ndarray
    unbounded: np.ndarray
    certified: np.ndarray
    budgets: Budgets
    knowledge: Knowledge
    settings: Settings


class Battery:
    """One model on a `Bench`."""

    def __init__(self, model: Model, bench: Bench) -> None:
        self.model, self.bench, self.settings, self.budgets = model, bench, bench.settings, bench.budgets
        self.truth = class_numbers(bench.test, model)[bench.test.y]
        best = map_frames(model.classifier, bench.test.x, model.device).max(1)
        self.predicted, self.confidence = best.indices.numpy(), best.values.exp().numpy()
        self.clean = Outcome(CLEAN, None, np.arange(len(bench.test)), self.predicted == self.truth)

    def outcomes(self, progress: Progress) -> tuple[Outcome, ...]:
        """The clean outcome, each attack's at each budget, and the worst case at each."""
        found: list[Outcome] = []
        names = self.settings.attacks
        for done, name in enumerate(names):
            progress("attacks", done, len(names), name)
            enemy = attacker(name, self.model, self.bench.knowledge, self.settings)
            found += (self._one_step if enemy.kind in (Kind.SIGNS, Kind.BLIND) else self._iterated)(
                name, enemy
            )
        progress("attacks", len(names), len(names), "")
        return (self.clean, *found, *(self._worst(found, level) for level in self.budgets.levels))

    def unbounded(self) -> Outcome:
        """PGD with enough to replace each frame by any other."""
        rows, enemy = self.bench.unbounded, attacker("pgd", self.model, self.bench.knowledge, self.settings)
        correct, _, _ = self._trial(enemy, rows, self.budgets.unbounded_budget)
        return Outcome("pgd", self.budgets.unbounded, rows, correct)

    def certified_psr_db(self) -> np.ndarray:
        """The PSR up to which the smoothed model is provably right on each frame; -inf if nowhere."""
        rows = self.bench.certified
        radii = np.empty(len(rows))
        for places, x, seed in self._chunks(rows):
            proof = attacks.certify(self.model.classifier, x, noise_db=self.settings.smoothing_db, seed=seed)
            radii[places] = np.where(proof.labels == self.truth[rows[places]], proof.radius_psr_db, -np.inf)
        return radii

    def _one_step(self, name: str, enemy: Attacker) -> Iterator[Outcome]:
        rows, signs = self.bench.broad, enemy.kind is Kind.SIGNS
        for level, eps in [*((level, None) for level in self.budgets.levels), *(self.budgets.paper * signs)]:
            correct, _, ssim = self._trial(
                enemy, rows, partial(self.budgets.budget, level=level, signs=signs)
            )
            yield Outcome(name, level, rows, correct, eps, ssim)

    def _iterated(self, name: str, enemy: Attacker) -> Iterator[Outcome]:
        """A perturbation that fools a frame counts for every budget that it fits in."""
        rows, levels, upward = self.bench.sample, self.budgets.levels, enemy.kind is Kind.UPWARD
        fooled_at = np.where(self.clean.at(rows), np.inf, -np.inf)
        hopeless = np.zeros(len(rows), bool)
        ssim = {level: np.full(len(rows), np.nan) for level in levels}
        for level in levels if upward else reversed(levels):
            (going,) = np.nonzero((fooled_at > level) & ~hopeless)
            budget = partial(self.budgets.budget, level=level)
            correct, used, ssim[level][going] = self._trial(enemy, rows[going], budget)
            fooled_at[going[~correct]] = np.minimum(used[~correct], level)  # over it only by rounding
            hopeless[going[correct]] = not upward
        for level in levels:
            yield Outcome(name, level, rows, fooled_at > level, ssim=ssim[level])

    def _worst(self, outcomes: list[Outcome], level: float) -> Outcome:
        rows = self.bench.sample
        within = [o for o in outcomes if o.eps is None and o.budget is not None and o.budget <= level]
        return Outcome(WORST, level, rows, np.all([o.at(rows) for o in (self.clean, *within)], axis=0))

    def _trial(
        self, enemy: Attacker, rows: np.ndarray, budget: Callable[[Tensor], Budget]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether the model is right on each of `rows` once it is attacked, the level used, and the SSIM."""
        labels = class_numbers(self.bench.test, enemy.source)[self.bench.test.y]
        correct, used, ssim = np.empty(len(rows), bool), np.empty(len(rows)), np.full(len(rows), np.nan)
        for places, x, seed in self._chunks(rows):
            perturbed = enemy.attack(enemy.source.classifier, x, labels[rows[places]], budget(x), seed=seed)
            answers = outputs(self.model.classifier, perturbed).argmax(1).cpu().numpy()
            correct[places] = answers == self.truth[rows[places]]
            used[places] = self.budgets.used(x, perturbed).cpu().numpy()
            if self.budgets.similarity is not None:
                ssim[places] = self.budgets.similarity(x, perturbed).cpu().numpy()
        return correct, used, ssim

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor, int]]:
        """Places in `rows`, their frames and a seed. Padding is cut off, since no attacker can reach it."""
        test = self.bench.test
        step = _CHUNK_VALUES // math.prod(test.x.shape[1:])
        for start in range(0, len(rows), step):
            x = as_tensor(test.x[rows[start : start + step]], self.model.device)
            lengths = own_lengths(x).cpu().numpy() if test.tuned else np.full(len(x), x.shape[-1])
            rng = np.random.default_rng([self.settings.seed, start])
            for length in np.unique(lengths):
                (places,) = np.nonzero(lengths == length)
                yield start + places, x[places][..., :length], int(rng.integers(2**63))
