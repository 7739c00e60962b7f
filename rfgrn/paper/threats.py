"""The attacks on images: the paper's black-box ones as it set them, and white-box ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.attacks.gradient import madry
from rfgrn.attacks.model import batches, outputs
from rfgrn.attacks.task import seeded
from rfgrn.grn.classifier import Classifier
from rfgrn.sweep.attackers import imitate

_PGD_STEPS = 7
_CW_CONSTANT = 10.0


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
