"""Training beside the paper's network in plain torch: equal epochs, with the accuracy reached."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from rfgrn import GRN, Dataset, load_model
from rfgrn.grn.recipe import RECIPES, Recipe
from tools.speed import plain_torch
from tools.speed.bench import Bench
from tools.speed.commands import importing, run_rfgrn
from tools.speed.harness import COMMAND, PYTHON, Ours, Peer, Race

Predictor = Callable[[np.ndarray], np.ndarray]

_EPOCHS = 2


def races(bench: Bench) -> Iterator[Race]:
    test, trial = bench.frames(440), bench.frames(256)
    x, y = plain_torch.unit_range(trial.x, trial.x), torch.tensor(trial.y, dtype=torch.long)
    plain_torch.train(x[:8], y[:8], epochs=1, batch_size=8)  # torch loads much on its first step
    batch_size = bench.stopwatch.fastest(
        lambda size: plain_torch.train(x, y, epochs=1, batch_size=size), (32, 64, 128)
    )
    yield _race(bench, bench.frames(220), test, batch_size, command=False)
    yield _race(bench, bench.frames(2_000), test, batch_size, command=True)


def _race(bench: Bench, data: Dataset, test: Dataset, batch_size: int, *, command: bool) -> Race:
    path = bench.saved(data)

    def fit(recipe: Recipe) -> Predictor:
        return GRN(recipe, epochs=_EPOCHS).fit(data).predict

    def by_command() -> Predictor:
        out = bench.path("grn.safetensors")
        run_rfgrn("train", path, "--out", out, "--epochs", _EPOCHS, "--test-fraction=0")
        return lambda x: load_model(out).predict(x)

    def in_plain_torch() -> Predictor:
        x, y = plain_torch.unit_range(data.x, data.x), torch.tensor(data.y, dtype=torch.long)
        model = plain_torch.train(x, y, epochs=_EPOCHS, batch_size=batch_size)
        return lambda x: np.take(
            data.classes,
            plain_torch.probabilities(model, plain_torch.unit_range(x, data.x), batch_size).argmax(1),
        )

    start = importing("torch._dynamo")  # which the peer's optimiser loads
    ours = [
        Ours("default GRN", PYTHON, lambda: fit(RECIPES["default"])),
        Ours("the paper's network", PYTHON, lambda: fit(RECIPES["paper"].baseline())),
    ]
    return Race(
        f"{len(data):,} × 128, {_EPOCHS} epochs",
        ours + [Ours("default GRN", COMMAND, by_command)] * command,
        [Peer(f"Plain torch, batches of {batch_size}", in_plain_torch, start)],
        lambda predict: f"{np.mean(predict(test.x) == test.labels):.2f} right",
    )
