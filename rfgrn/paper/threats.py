"""The attacks on images: the paper's black-box ones as it set them, and white-box ones.

Each is a trial of the sweep, whose queue runs it and keeps its results.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn import attacks
from rfgrn.attacks import Budget, ssim
from rfgrn.attacks.gradient import madry
from rfgrn.attacks.model import batches
from rfgrn.attacks.task import seeded
from rfgrn.checkpoint import Tensors, fingerprint
from rfgrn.data.dataset import Dataset
from rfgrn.paper.experiment import Experiment, TrainedModel
from rfgrn.paper.results import Cell
from rfgrn.sweep.attacks import imitate
from rfgrn.sweep.cells import Arrays, Job, Queue, Trial
from rfgrn.sweep.networks import AttackTarget, class_numbers
from rfgrn.sweep.statistics import accuracy
from rfgrn.sweep.trials import Attack, Batch
from rfgrn.workers import Workers

_PGD_STEPS = 7
_CW_CONSTANT = 10.0
_CELL_SIZE = 1000  # images that are attacked, and saved, together


class Threat(NamedTuple):
    """An attack, and whose gradients it reads: the "surrogate"'s, the "base" network's or the "victim"'s."""

    title: str
    method: str
    source: str
    eps: float = 0.0
    step: float = 0.0


CLEAN = Threat("No attack", "none", "victim")
FGSM = Threat("Black-box FGSM, 0.005", "fgsm", "surrogate", 0.005)
CARLINI_WAGNER = Threat("Black-box Carlini-Wagner", "carlini-wagner", "surrogate")
# The paper prints eps 1 and step 2. On its [0, 1] scale that erases the image, against its word that SSIM
# barely moved, so we read both as grey levels. The literal reading runs too.
PGD = Threat("Black-box PGD, 1/255", "pgd", "surrogate", 1 / 255, 2 / 255)
PGD_AS_PRINTED = Threat("Black-box PGD, eps 1 as printed", "pgd", "surrogate", 1.0, 2.0)
PGD_8 = Threat("Black-box PGD, 8/255", "pgd", "surrogate", 8 / 255, 2 / 255)
FGSM_FROM_BASE = Threat("FGSM made on the base network, 0.005", "fgsm", "base", 0.005)
WHITE_FGSM = Threat("White-box FGSM, 0.005", "fgsm", "victim", 0.005)
WORST_1 = Threat("White-box worst case, 1/255", "worst-case", "victim", 1 / 255)
WORST_8 = Threat("White-box worst case, 8/255", "worst-case", "victim", 8 / 255)


def accuracy_cell(
    experiment: Experiment, victim: TrainedModel, threat: Threat, *, row: str, paper: float | None = None
) -> Cell:
    """The accuracy under a threat, beside the clean accuracy on the same images."""
    found = evaluate(experiment, victim, threat)
    if threat == CLEAN:
        return Cell(row, threat.title, accuracy(found["correct"]), paper)
    clean = evaluate(experiment, victim, CLEAN)["correct"][: len(found["correct"])]
    return Cell(
        row, threat.title, accuracy(found["correct"]), paper, float(clean.mean()), float(found["ssim"].mean())
    )


def evaluate(
    experiment: Experiment, victim: TrainedModel, threat: Threat, count: int | None = None
) -> Arrays:
    """For each of the first test images, whether `victim` is "correct" under `threat`, and their "ssim".

    By default `count` is as many images as the scale gives that threat.
    """
    usual, effort = _size(experiment, threat)
    test, key = experiment.test.subset(np.arange(count or usual)), (threat[1:], effort)
    if threat.source == "victim":
        return _run(
            experiment, victim, test, partial(_white_box, threat=threat, effort=effort), threat.title, key
        )
    source = experiment.base() if threat.source == "base" else surrogate(experiment)
    made = _made_on(experiment, source, threat, len(test))
    attacked = replace(test, x=np.moveaxis(made["x"], -1, 0))
    return {"ssim": made["ssim"]} | _run(
        experiment, victim, attacked, _correct, threat.title, (key, source.key)
    )


def black_box_images(experiment: Experiment, threat: Threat) -> Tensor:
    """The first test images, as the surrogate's attack left them."""
    made = _made_on(experiment, surrogate(experiment), threat, _size(experiment, threat)[0])
    return torch.tensor(np.moveaxis(made["x"], -1, 0).copy())


def surrogate(experiment: Experiment) -> TrainedModel:
    """The attacker's network, which learns from the same training images."""
    return experiment.trained("surrogate", experiment.job.scale.surrogate)


def _size(experiment: Experiment, threat: Threat) -> tuple[int, tuple[int, int]]:
    """The number of images, and an open-ended attack's steps and its restarts or searches."""
    scale = experiment.job.scale
    sizes = {
        "carlini-wagner": (scale.cw_images, scale.carlini_wagner),
        "worst-case": (scale.white_box_images, scale.pgd),
    }
    count, effort = sizes.get(threat.method, (len(experiment.test), (0, 0)))
    return min(count, len(experiment.test)), effort


def _made_on(experiment: Experiment, source: TrainedModel, threat: Threat, count: int) -> Arrays:
    """A black-box attack's images, which are kept because every victim meets them."""
    test, effort = experiment.test.subset(np.arange(count)), _size(experiment, threat)[1]
    trial = partial(_black_box, threat=threat, effort=effort)
    return _run(experiment, source, test, trial, f"images for {threat.title}", (threat[1:], effort))


def _run(
    experiment: Experiment, model: TrainedModel, data: Dataset, trial: Trial, title: str, key: object
) -> Arrays:
    """One trial on all of `data`, in this process. `key` is all else that its result depends on."""
    job = experiment.job
    target = AttackTarget(
        model.model.classifier, class_numbers(data, model.model.classes), model.key, seconds=0
    )
    queue = Queue(
        data, job.seed, job.device, Workers(jobs=1), experiment.store, job.progress,
        cell_size=_CELL_SIZE, seed_bits=63, one_thread=False,
    )  # fmt: skip
    work = Job(model.name, "trial", target, trial, np.arange(len(data)), 1, 1, fingerprint((title, key)))
    return queue.run(f"{experiment.title}, {model.name}: {title}", [work])[model.name, work.name]


def _correct(batch: Batch) -> Tensors:
    return {"correct": batch.is_right(batch.x)}


def _white_box(batch: Batch, threat: Threat, effort: tuple[int, int]) -> Tensors:
    x = _perturbed(batch, threat, effort)
    return {"correct": batch.is_right(x), "ssim": ssim(batch.x, x)}


def _black_box(batch: Batch, threat: Threat, effort: tuple[int, int]) -> Tensors:
    x = _perturbed(batch, threat, effort)
    return {"x": x.movedim(0, -1), "ssim": ssim(batch.x, x)}


def _perturbed(batch: Batch, threat: Threat, effort: tuple[int, int]) -> Tensor:
    x, budget, (steps, runs) = batch.x, Budget.eps(batch.x, threat.eps), effort
    match threat.method:
        case "fgsm":
            return batch.attacked(attacks.fgsm, budget)
        case "pgd":
            return _fixed_step_pgd(batch, budget, threat.step / threat.eps)
        case "carlini-wagner":
            attack = partial(attacks.carlini_wagner, steps=steps, searches=runs, constant=_CW_CONSTANT)
            return batch.attacked(attack, Budget.eps(x, x[0].numel() ** 0.5, norm="l2"))
        case "worst-case":
            pgd = partial(attacks.pgd, steps=steps, restarts=runs)
            return _in_turn(batch, [attacks.fgsm, pgd, partial(imitate, guides=x)], budget)
    return x


def _fixed_step_pgd(batch: Batch, budget: Budget, step_size: float) -> Tensor:
    """Signed steps up the cross-entropy (Madry et al. 2018), whether an image is fooled already or not."""
    generator, truth = seeded(batch.seed, batch.x), batch.truth

    def attack(part: slice) -> Tensor:
        def loss(inputs: Tensor) -> Tensor:
            return F.cross_entropy(batch.module(inputs), truth[part])

        return madry(loss, batch.x[part], budget[part], generator, steps=_PGD_STEPS, step_size=step_size)

    return torch.cat([attack(part) for part in batches(batch.x)])


def _in_turn(batch: Batch, methods: list[Attack], budget: Budget) -> Tensor:
    """Each attack on the images that have withstood those before it."""
    worst, standing = batch.x.clone(), torch.ones(len(batch.x), dtype=torch.bool, device=batch.x.device)
    for method in methods:
        standing[standing.clone()] = batch.some(standing).is_right(worst[standing])
        if not standing.any():
            break
        worst[standing] = batch.some(standing).attacked(method, budget[standing])
    return worst
