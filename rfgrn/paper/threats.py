"""The attacks on images: the paper's black-box ones as it set them, and white-box ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn import attacks
from rfgrn.attacks import Budget, ssim
from rfgrn.attacks.gradient import madry
from rfgrn.attacks.model import batches, outputs
from rfgrn.attacks.task import seeded
from rfgrn.checkpoint import Tensors
from rfgrn.grn.batches import as_tensor, map_frames
from rfgrn.grn.classifier import Classifier
from rfgrn.paper.experiment import Experiment, TrainedModel
from rfgrn.paper.results import Cell
from rfgrn.sweep.attacks import imitate
from rfgrn.sweep.networks import class_numbers
from rfgrn.sweep.statistics import accuracy

_PGD_STEPS = 7
_CW_CONSTANT = 10.0

_CHUNK = 1000  # images that are attacked, and saved, together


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


def perturbed(
    threat: Threat, source: Classifier, x: Tensor, y: Tensor, *, effort: tuple[int, int], seed: int
) -> Tensor:
    """`x` under attack. `effort` is the steps of an open-ended attack, and its restarts or searches."""
    budget = Budget.eps(x, threat.eps)
    match threat.method:
        case "fgsm":
            return attacks.fgsm(source, x, y, budget, seed=seed)
        case "pgd":
            return _fixed_step_pgd(source, x, y, budget, threat.step / threat.eps, seed)
        case "carlini-wagner":
            unlimited = Budget.eps(x, x[0].numel() ** 0.5, norm="l2")
            return attacks.carlini_wagner(
                source, x, y, unlimited, steps=effort[0], searches=effort[1], constant=_CW_CONSTANT, seed=seed
            )
        case "worst-case":
            pgd = partial(attacks.pgd, steps=effort[0], restarts=effort[1])
            return _worst_case([attacks.fgsm, pgd, partial(imitate, guides=x)], source, x, y, budget, seed)
    return x


def _fixed_step_pgd(
    source: Classifier, x: Tensor, y: Tensor, budget: Budget, step_size: float, seed: int
) -> Tensor:
    """Signed steps up the cross-entropy, whether an image is fooled already or not."""
    generator = seeded(seed, x)

    def attack(part: slice) -> Tensor:
        def loss(inputs: Tensor) -> Tensor:
            return F.cross_entropy(source(inputs), y[part])

        return madry(loss, x[part], budget[part], generator, steps=_PGD_STEPS, step_size=step_size)

    return torch.cat([attack(part) for part in batches(x)])


def _worst_case(
    methods: list[Callable[..., Tensor]], source: Classifier, x: Tensor, y: Tensor, budget: Budget, seed: int
) -> Tensor:
    """Each attack in turn, on the images that are still named rightly."""
    worst, standing = x.clone(), torch.arange(len(x), device=x.device)
    for method in methods:
        standing = standing[outputs(source, worst[standing]).argmax(1) == y[standing]]
        if not len(standing):
            break
        worst[standing] = method(source, x[standing], y[standing], budget[standing], seed=seed)
    return worst


# Image models under threats. Every finished trial is kept on disk.


class Trial(NamedTuple):
    """For each of the first test images: whether it was named rightly, and its SSIM to the clean one."""

    correct: np.ndarray
    ssim: np.ndarray


def trial(bench: Experiment, victim: TrainedModel, threat: Threat, count: int | None = None) -> Trial:
    """`victim` under `threat`, on `count` test images: by default as many as the scale gives that threat."""
    source, (usual, effort) = _source(bench, victim, threat), _size(bench, threat)
    count = count or usual
    stage = f"{bench.title}, {victim.name}: {threat.title}"

    def measure(rows: range) -> Tensors:
        # Only a black-box attack is worth its disk space: other models will meet it too.
        attack = _crafted if threat.source == "victim" else _shared
        bench.job.progress(stage, rows.start, count, "")
        x = attack(bench, source, threat, rows)["x"]
        answers = map_frames(victim.model.classifier, x.cpu().numpy(), victim.model.device).argmax(1)
        clean, truth = _examples(bench, victim, rows)
        bench.job.progress(stage, rows.stop, count, "")
        return {"correct": answers == truth.cpu(), "ssim": ssim(clean, x.to(clean.device)).cpu()}

    parts = []
    for rows in _chunks(count):
        store = bench.store.narrowed((victim.key, source.key, threat[1:], effort, rows))
        parts.append(store.once("trial", partial(measure, rows)))
    return Trial(*(torch.cat([part[name] for part in parts]).numpy() for name in Trial._fields))


def cell(
    bench: Experiment, victim: TrainedModel, threat: Threat, *, row: str, paper: float | None = None
) -> Cell:
    """The accuracy of a trial, beside the clean accuracy on the same images."""
    correct, similarity = trial(bench, victim, threat)
    if threat == CLEAN:
        return Cell(row, threat.title, accuracy(correct), paper)
    clean = trial(bench, victim, CLEAN).correct[: len(correct)]
    return Cell(row, threat.title, accuracy(correct), paper, float(clean.mean()), float(similarity.mean()))


def black_box_images(bench: Experiment, threat: Threat) -> Tensor:
    """The first test images, as the surrogate's attack left them."""
    chunks = _chunks(_size(bench, threat)[0])
    return torch.cat([_shared(bench, surrogate(bench), threat, rows)["x"].cpu() for rows in chunks])


def surrogate(bench: Experiment) -> TrainedModel:
    """The attacker's network, which learns from the same training images."""
    return bench.trained("surrogate", bench.job.scale.surrogate)


def _source(bench: Experiment, victim: TrainedModel, threat: Threat) -> TrainedModel:
    if threat.source == "victim":
        return victim
    return bench.base() if threat.source == "base" else surrogate(bench)


def _size(bench: Experiment, threat: Threat) -> tuple[int, tuple[int, int]]:
    """The number of images, and the attack's effort."""
    scale = bench.job.scale
    sizes = {
        "carlini-wagner": (scale.cw_images, scale.carlini_wagner),
        "worst-case": (scale.white_box_images, scale.pgd),
    }
    count, effort = sizes.get(threat.method, (len(bench.test), (0, 0)))
    return min(count, len(bench.test)), effort


def _chunks(count: int) -> list[range]:
    return [range(start, min(start + _CHUNK, count)) for start in range(0, count, _CHUNK)]


def _examples(bench: Experiment, entrant: TrainedModel, rows: range) -> tuple[Tensor, Tensor]:
    labels, device = (
        class_numbers(bench.test, entrant.model.classes)[bench.test.y[rows]],
        entrant.model.device,
    )
    return as_tensor(bench.test.x[np.array(rows)], device), torch.tensor(labels, device=device)


def _crafted(bench: Experiment, source: TrainedModel, threat: Threat, rows: range) -> Tensors:
    x, y = _examples(bench, source, rows)
    seed = int(np.random.default_rng([bench.job.seed, rows.start]).integers(2**63))
    return {"x": perturbed(threat, source.model.classifier, x, y, effort=_size(bench, threat)[1], seed=seed)}


def _shared(bench: Experiment, source: TrainedModel, threat: Threat, rows: range) -> Tensors:
    store = bench.store.narrowed((source.key, threat[1:], _size(bench, threat)[1], rows))
    return store.once("images", partial(_crafted, bench, source, threat, rows))
