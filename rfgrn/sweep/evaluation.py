"""Every attack at every budget on every model: the jobs, and their results as outcomes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from rfgrn.data.dataset import Dataset
from rfgrn.sweep import trials
from rfgrn.sweep.attacks import METHODS, Access, BudgetUse
from rfgrn.sweep.budgets import Budgets
from rfgrn.sweep.cells import Arrays, Job, Queue
from rfgrn.sweep.models import SweptModel
from rfgrn.sweep.networks import AttackTarget
from rfgrn.sweep.results import ModelResult, Outcome
from rfgrn.sweep.settings import CLEAN, WORST, Settings

Found = dict[tuple[str, str], Arrays]

_ONE_STEP = (BudgetUse.SIGNS, BudgetUse.BLIND)
_WAVEFORM_PASSES = 110_000  # in all, however many frames it is fitted on


@dataclass(frozen=True, eq=False)
class EvaluationSubsets:
    """What every model of a sweep is tried on. Each array holds rows of `data`, ascending.

    Attributes
    ----------
    broad, sample : ndarray
        The test rows for one-step attacks, and the fewer among them for iterated ones.
    unbounded, certified : ndarray
        Strong test rows for the attack without a real limit, and for randomised smoothing.
    recorded, surrogate
        What an attacker has beforehand: strong frames of the data's classes, and a network of their own.
    """

    data: Dataset
    test: np.ndarray
    broad: np.ndarray
    sample: np.ndarray
    unbounded: np.ndarray
    certified: np.ndarray
    recorded: np.ndarray
    surrogate: AttackTarget | None
    budgets: Budgets
    settings: Settings

    @cached_property
    def guides(self) -> Tensor:
        """The `recorded` frames."""
        return torch.tensor(self.data.x[self.recorded])

    @property
    def power(self) -> float:
        """The usual power of a strong frame."""
        return 2 * self.guides.double().square().flatten(1).mean(1).median().item()

    def levels(self, attack: str) -> list[tuple[float, float | None]]:
        """Each budget that an attack runs at, with the paper's eps if it stands for that."""
        paper = self.budgets.paper if METHODS[attack].kind is BudgetUse.SIGNS else []
        return [*((level, None) for level in self.budgets.levels), *paper]

    def rows(self, attack: str) -> np.ndarray:
        """The rows that an attack runs on."""
        return self.broad if METHODS[attack].kind in _ONE_STEP else self.sample


def evaluate(
    field: Mapping[str, SweptModel], bench: EvaluationSubsets, queue: Queue
) -> tuple[ModelResult, ...]:
    """All models share one queue. Only the universal attack waits, for its waveform."""
    batteries = [_Battery(name, model, bench) for name, model in field.items()]
    found = queue.run("sweep", [job for battery in batteries for job in battery.jobs()])
    found |= queue.run("universal attack", [job for battery in batteries for job in battery.last_jobs(found)])
    return tuple(battery.result(found) for battery in batteries)


class _Battery:
    """One model on a `EvaluationSubsets`."""

    def __init__(self, name: str, model: SweptModel, bench: EvaluationSubsets) -> None:
        self.name, self.model, self.bench = name, model, bench
        self.attacks = [attack for attack in bench.settings.attacks if METHODS[attack].needs <= model.access]

    def jobs(self) -> Iterator[Job]:
        bench, budgets, settings = self.bench, self.bench.budgets, self.bench.settings
        job = partial(Job, self.name, network=self.model.network)
        yield job(CLEAN, trial=trials.clean, rows=bench.test, passes=1, batches=32)
        for attack in self.attacks:
            if attack == "universal":
                fit, passes = (
                    partial(trials.waveform, budgets=budgets),
                    _WAVEFORM_PASSES / len(bench.recorded),
                )
                yield job("waveform", trial=fit, rows=bench.recorded, passes=passes, batches=math.inf)
            elif attack == "feature-match":
                yield self._attack(attack, guides=bench.guides)
            else:
                yield self._attack(attack)
        if self.model.access >= Access.GRADIENTS:
            trial = partial(trials.unbounded, budgets=budgets)
            yield job("unbounded", trial=trial, rows=bench.unbounded, passes=25, batches=4)
            yield job("blind", trial=trials.blind, rows=bench.sample, passes=3, batches=32)
        if len(bench.certified):
            trial = partial(
                trials.certificates, noise_db=settings.smoothing_db, power=bench.power, tuned=bench.data.tuned
            )
            yield job("certificates", trial=trial, rows=bench.certified, passes=1300, batches=0.25)

    def last_jobs(self, found: Found) -> Iterator[Job]:
        if "universal" in self.attacks:
            yield self._attack("universal", waveform=torch.tensor(found[self.name, "waveform"]["waveform"]))

    def result(self, found: Found) -> ModelResult:
        bench, model = self.bench, self.model
        own = {job: arrays for (name, job), arrays in found.items() if name == self.name}
        truth, predicted = model.network.numbers[bench.data.y[bench.test]], own[CLEAN]["predicted"]
        clean = Outcome(CLEAN, None, np.arange(len(bench.test)), predicted == truth)
        attacked = [outcome for attack in self.attacks for outcome in self._outcomes(attack, own[attack])]
        unbounded = None
        if "unbounded" in own:
            rows = bench.test.searchsorted(bench.unbounded)
            unbounded = Outcome("pgd", bench.budgets.unbounded, rows, own["unbounded"]["correct"])
        return ModelResult(
            name=self.name,
            classes=model.classes,
            about=model.about,
            attacks=tuple(self.attacks),
            predicted=predicted,
            confidence=own[CLEAN]["confidence"],
            outcomes=(clean, *attacked, *self._worst(clean, attacked)),
            unbounded=unbounded,
            blind=own["blind"]["blind"] if "blind" in own else np.empty(0, bool),
            certified_psr_db=own["certificates"]["psr_db"] if len(bench.certified) else np.empty(0),
        )

    def _attack(self, name: str, **prepared: Tensor) -> Job:
        bench, method = self.bench, METHODS[name]
        attack, source = (
            partial(method.attack, **prepared),
            bench.surrogate if name == "fgsm-surrogate" else None,
        )
        trial = partial(
            trials.iterated, attack=attack, budgets=bench.budgets, upward=method.kind is BudgetUse.UPWARD
        )
        if method.kind in _ONE_STEP:
            trial = partial(
                trials.one_step, attack=attack, budgets=bench.budgets, signs=method.kind is BudgetUse.SIGNS,
                levels=[level for level, _ in bench.levels(name)], source=source,
            )  # fmt: skip
        return Job(
            self.name, name, self.model.network, trial, bench.rows(name), method.passes, method.batches,
            key=source.key if source else "",
        )  # fmt: skip

    def _outcomes(self, attack: str, arrays: Arrays) -> Iterator[Outcome]:
        rows = self.bench.test.searchsorted(self.bench.rows(attack))
        for place, (level, eps) in enumerate(self.bench.levels(attack)):
            ssim = arrays["ssim"][place] if "ssim" in arrays else None
            yield Outcome(attack, level, rows, arrays["correct"][place], eps, ssim)

    def _worst(self, clean: Outcome, attacked: list[Outcome]) -> Iterator[Outcome]:
        rows = self.bench.test.searchsorted(self.bench.sample)
        correct = clean.at(rows)
        for level in self.bench.budgets.levels:
            here = [
                outcome.at(rows) for outcome in attacked if (outcome.budget, outcome.eps) == (level, None)
            ]
            correct = np.all([correct, *here], axis=0)
            yield Outcome(WORST, level, rows, correct)
