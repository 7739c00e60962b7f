"""An attack on the features beneath a model's head, which needs no gradient of the head itself."""

from collections.abc import Callable
from functools import partial

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import Budget, check_inputs
from rfgrn.attacks.loop import AdaptiveStep, Objective, climb
from rfgrn.attacks.model import call, class_scores, outputs
from rfgrn.attacks.queries import unblinded
from rfgrn.attacks.task import Task, attacking
from rfgrn.errors import InputError, check_count

_MAX_GUIDES = 2048  # more are thinned at random, which keeps the neighbour search linear in the inputs


def feature_match(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    *,
    features: Callable[[Tensor], Tensor],
    guides: Tensor | None = None,
    steps: int = 20,
    restarts: int = 1,
    target: ArrayLike | None = None,
    seed: int = 0,
) -> Tensor:
    """Move each example's features onto those of the nearest guide that the model puts in another class.

    A density head cannot tell such an example from its guide, however flat or rough its own gradient
    is. Each restart takes a guide from the next nearest class. Other arguments are as in `pgd`.

    Parameters
    ----------
    features : callable
        Raw inputs to the features that the head reads: a part or method of `model`.
    guides : Tensor of shape (n_guides, ...), optional
        Examples to imitate; they need no labels. By default, `x` itself.

    Returns
    -------
    Tensor shaped like `x`
        The perturbed inputs.

    Examples
    --------
    >>> model = nn.Flatten()  # I is the score of class 0, and Q that of class 1
    >>> x, y = torch.tensor([[[1.0], [0.8]]]), [0]
    >>> attacked = feature_match(model, x, y, Budget.psr(x, -10), features=model, guides=x.flip(1))
    >>> model(attacked).argmax(1)
    tensor([1])
    """
    check_count(1, steps=steps)
    check_count(0, restarts=restarts)
    features = partial(call, features)
    with attacking(model, x, y, budget, target, seed) as task:
        x, best = task.x, task.best_margin()
        guides = _thinned(task, x if guides is None else guides)
        guide_features = outputs(features, guides).flatten(1)
        nearest = _nearest_guides(task, features, guide_features, class_scores(model, guides).argmax(1))
        for run in range(min(1 + restarts, nearest.shape[1])):
            objective = _towards(task, features, guide_features[nearest[:, run]])
            climb(
                task.probe(objective), AdaptiveStep(x, steps), x, budget, torch.zeros_like(x), steps + 1, best
            )
        return task.result(unblinded(task, best.delta))


def _thinned(task: Task, guides: Tensor) -> Tensor:
    check_inputs(guides, "guides")
    if guides.shape[1:] != task.x.shape[1:]:
        raise InputError(f"guides have shape {tuple(guides.shape)}; give examples shaped like those of x")
    guides = guides.detach().to(task.x)
    return guides[torch.randperm(len(guides), generator=task.generator, device=guides.device)[:_MAX_GUIDES]]


def _nearest_guides(
    task: Task, features: Callable[[Tensor], Tensor], guide_features: Tensor, guide_classes: Tensor
) -> Tensor:
    """Each example's nearest guide in each class that would meet its goal, nearest first: (n, n_usable)."""
    classes = guide_classes.unique()
    usable = (task.goal.labels[:, None] == classes) == task.goal.targeted
    n_usable = int(usable.sum(1).min())
    if n_usable == 0:
        wanted = "its target class" if task.goal.targeted else "a class other than its own"
        raise InputError(f"an example has no guide that the model puts in {wanted}; pass more varied guides")
    own = outputs(features, task.x).flatten(1)
    distances, guides = [], []
    for label in classes:
        members = (guide_classes == label).nonzero()[:, 0]
        distance, member = torch.cdist(own, guide_features[members]).min(1)
        distances.append(distance)
        guides.append(members[member])
    order = torch.stack(distances, dim=1).masked_fill(~usable, torch.inf).argsort(dim=1, stable=True)
    return torch.stack(guides, dim=1).gather(1, order[:, :n_usable])


def _towards(task: Task, features: Callable[[Tensor], Tensor], wanted: Tensor) -> Objective:
    def objective(inputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            margin, _ = task.margin(inputs, rows)
        return -(features(inputs).flatten(1) - wanted[rows]).square().sum(1), margin

    return objective
