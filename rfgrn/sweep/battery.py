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
from rfgrn.sweep.results import Outcome
from rfgrn.sweep.selection import class_numbers
from rfgrn.sweep.settings import CLEAN, WORST, Settings

_CHUNK_VALUES = 1 << 22  # of frames in memory at once
_UNBOUNDED_PSR_DB = 6.0


@dataclass(frozen=True, eq=False)
class Bench:
    """What every model of a sweep is tried on.

    Attributes
    ----------
    broad, sample : ndarray
        The test rows for one-step attacks, and the fewer among them for iterated ones.
    unbounded, certified : ndarray
        Strong test rows for the attack without a real limit, and for randomised smoothing.
    eps_psr_db : float
        The PSR that the paper's eps comes to.
    """

    test: Dataset
    broad: np.ndarray
    sample: np.ndarray
    unbounded: np.ndarray
    certified: np.ndarray
    eps_psr_db: float
    knowledge: Knowledge
    settings: Settings


class Battery:
    """One model on a `Bench`."""

    def __init__(self, model: Model, bench: Bench) -> None:
        self.model, self.bench, self.settings = model, bench, bench.settings
        self.truth = class_numbers(bench.test, model)[bench.test.y]
        best = map_frames(model.classifier, bench.test.x, model.device).max(1)
        self.predicted, self.confidence = best.indices.numpy(), best.values.exp().numpy()
        self.clean = Outcome(CLEAN, None, np.arange(len(bench.test)), self.predicted == self.truth)

    def outcomes(self, progress: Progress) -> tuple[Outcome, ...]:
        """The clean outcome, each attack's at each budget, and the worst case at each PSR."""
        found: list[Outcome] = []
        names = self.settings.attacks
        for done, name in enumerate(names):
            progress("attacks", done, len(names), name)
            enemy = attacker(name, self.model, self.bench.knowledge, self.settings)
            found += (self._one_step if enemy.kind in (Kind.SIGNS, Kind.BLIND) else self._iterated)(
                name, enemy
            )
        progress("attacks", len(names), len(names), "")
        return (self.clean, *found, *(self._worst(found, psr_db) for psr_db in self.settings.psr_db))

    def unbounded(self) -> Outcome:
        """PGD with enough power to replace each frame by any other."""
        rows, enemy = self.bench.unbounded, attacker("pgd", self.model, self.bench.knowledge, self.settings)
        correct, _ = self._trial(enemy, rows, partial(Budget.psr, psr_db=_UNBOUNDED_PSR_DB))
        return Outcome("pgd", _UNBOUNDED_PSR_DB, rows, correct)

    def certified_psr_db(self) -> np.ndarray:
        """The PSR up to which the smoothed model is provably right on each frame; -inf if nowhere."""
        rows = self.bench.certified
        radii = np.empty(len(rows))
        for places, x, seed in self._chunks(rows):
            proof = attacks.certify(self.model.classifier, x, noise_db=self.settings.smoothing_db, seed=seed)
            radii[places] = np.where(proof.labels == self.truth[rows[places]], proof.radius_psr_db, -np.inf)
        return radii

    def _one_step(self, name: str, enemy: Attacker) -> Iterator[Outcome]:
        rows, in_band = self.bench.broad, self.settings.in_band
        # Signs are never in band, so there the step follows the filtered gradient instead.
        norm = "linf" if enemy.kind is Kind.SIGNS and not in_band else "l2"
        budgets: list[tuple[float, float | None]] = [(psr_db, None) for psr_db in self.settings.psr_db]
        if enemy.kind is Kind.SIGNS:
            budgets.append((self.bench.eps_psr_db, self.settings.eps))
        for psr_db, eps in budgets:
            correct, _ = self._trial(
                enemy, rows, partial(Budget.psr, psr_db=psr_db, norm=norm, in_band=in_band)
            )
            yield Outcome(name, psr_db, rows, correct, eps)

    def _iterated(self, name: str, enemy: Attacker) -> Iterator[Outcome]:
        """A perturbation that fools a frame counts for every budget that it fits in."""
        rows, budgets, upward = self.bench.sample, self.settings.psr_db, enemy.kind is Kind.UPWARD
        fooled_at_db = np.where(self.clean.at(rows), np.inf, -np.inf)
        hopeless = np.zeros(len(rows), bool)
        for psr_db in budgets if upward else reversed(budgets):
            (going,) = np.nonzero((fooled_at_db > psr_db) & ~hopeless)
            budget = partial(Budget.psr, psr_db=psr_db, in_band=self.settings.in_band)
            correct, used_db = self._trial(enemy, rows[going], budget)
            fooled_at_db[going[~correct]] = np.minimum(used_db[~correct], psr_db)  # over it only by rounding
            hopeless[going[correct]] = not upward
        for psr_db in budgets:
            yield Outcome(name, psr_db, rows, fooled_at_db > psr_db)

    def _worst(self, outcomes: list[Outcome], psr_db: float) -> Outcome:
        rows = self.bench.sample
        within = [o for o in outcomes if o.eps is None and o.psr_db is not None and o.psr_db <= psr_db]
        return Outcome(WORST, psr_db, rows, np.all([o.at(rows) for o in (self.clean, *within)], axis=0))

    def _trial(
        self, enemy: Attacker, rows: np.ndarray, budget: Callable[[Tensor], Budget]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether the model is right on each of `rows` once it is attacked, and the PSR that was used."""
        labels = class_numbers(self.bench.test, enemy.source)[self.bench.test.y]
        correct, used_db = np.empty(len(rows), bool), np.empty(len(rows))
        for places, x, seed in self._chunks(rows):
            perturbed = enemy.attack(enemy.source.classifier, x, labels[rows[places]], budget(x), seed=seed)
            answers = outputs(self.model.classifier, perturbed).argmax(1).cpu().numpy()
            correct[places] = answers == self.truth[rows[places]]
            used_db[places] = attacks.psr_db(x, perturbed).cpu().numpy()
        return correct, used_db

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor, int]]:
        """Places in `rows`, their frames and a seed. Padding is cut off, since no attacker can reach it."""
        test = self.bench.test
        step = _CHUNK_VALUES // math.prod(test.x.shape[1:])
        for start in range(0, len(rows), step):
            x = as_tensor(test.x[rows[start : start + step]], self.model.device)
            lengths = own_lengths(x).cpu().numpy() if test.tuned else np.full(len(x), x.shape[2])
            rng = np.random.default_rng([self.settings.seed, start])
            for length in np.unique(lengths):
                (places,) = np.nonzero(lengths == length)
                yield start + places, x[places, :, :length], int(rng.integers(2**63))
