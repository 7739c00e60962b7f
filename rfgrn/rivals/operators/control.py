"""Branches and loops. Keras writes its recurrent layers as loops."""

from collections.abc import Callable

import torch
from torch import Tensor

from rfgrn.rivals.operators.values import Table

Body = Callable[..., list[Tensor]]


def _loop(most_trips: Tensor | None, going: Tensor | None, *carried: Tensor, body: Body) -> list[Tensor]:
    device = next(value for value in (most_trips, going, *carried) if value is not None).device
    flag = torch.tensor(True, device=device) if going is None else going
    state, trips = list(carried), list[list[Tensor]]()
    while (going is None or flag) and (most_trips is None or len(trips) < most_trips):
        flag, *outputs = body(torch.tensor(len(trips), device=device), flag, *state)
        state = outputs[: len(carried)]
        trips.append(outputs[len(carried) :])
    return [*state, *map(torch.stack, zip(*trips, strict=True))]


TABLE: Table = {
    "If": lambda condition, then_branch, else_branch: (then_branch if condition else else_branch)(),
    "Loop": _loop,
}
