"""The gradient descent loop: in rounds, each validated and saved."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import Rows
from rfgrn.errors import InputError
from rfgrn.grn.adversary import Logits
from rfgrn.grn.batches import as_tensor, map_frames
from rfgrn.grn.checkpoint import Checkpoint, Tensors, under, within
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.inputs import INPUTS, Inputs
from rfgrn.grn.optimiser import optimisers
from rfgrn.grn.recipe import Recipe
from rfgrn.progress import Progress

_BATCH_FRAMES = (32, 256)  # fewest and most
_ROUND_STEPS = (25, 400)  # a round is a tenth of the training, within these limits
_WARM_UP = 0.03  # shares of the training
_COOL_DOWN = 0.7
_PATIENCE = 0.4
# Robustness costs a little clean score, so the best clean score would pick the least robust weights.
_ROBUSTNESS_SLACK = 0.1


@dataclass(frozen=True)
class Run:
    """What all stages of one training share.

    If `measured`, `training` and `validation` hold each frame's readings in its place.
    """

    recipe: Recipe
    training: Dataset
    validation: Dataset
    seed: int
    device: torch.device
    checkpoint: Checkpoint
    progress: Progress
    measured: bool = False

    @property
    def inputs(self) -> Inputs:
        """How this kind of example is treated."""
        return INPUTS[self.training.kind.name]

    @property
    def batch_size(self) -> int:
        """Frames a step."""
        positions = math.prod(self.training.x.shape[2:])
        size = math.inf if self.measured else self.inputs.batch_positions // positions
        return min(int(np.clip(size, *_BATCH_FRAMES)), len(self.training))

    @property
    def steps(self) -> int:
        """The steps that the recipe's epochs come to."""
        steps = math.ceil(self.recipe.epochs * len(self.training) / self.batch_size)
        return max(steps, self.recipe.min_steps)

    def varied(self, frames: Tensor, generator: torch.Generator) -> Tensor:
        """The frames, augmented if the recipe says so."""
        augment = self.inputs.augmentations[self.recipe.augmentation]
        return augment(frames, generator) if self.recipe.augment and not self.measured else frames

    def read(self, classifier: Classifier, x: Tensor) -> Tensor:
        """The readings of some rows of `training` or `validation`."""
        return x if self.measured else classifier.reader.read(x)

    def map(self, classifier: Classifier, function: Callable[[Tensor], Tensor], x: Rows) -> Tensor:
        """`function` of the readings of many rows."""
        return map_frames(lambda batch: function(self.read(classifier, batch)), x, self.device)

    def rng(self, stage: str, index: int = 0) -> np.random.Generator:
        """Random numbers that depend on nothing drawn before, so that a resumed run repeats them."""
        return np.random.default_rng([self.seed, index, *stage.encode()])


def torch_rng(rng: np.random.Generator) -> torch.Generator:
    """A torch generator seeded from `rng`."""
    return torch.Generator().manual_seed(int(rng.integers(2**63)))


def descend(run: Run, stage: str, classifier: Classifier, labels: Tensor, *, steps: int, rate: float) -> None:
    """Train `classifier` in place, and leave it with the last weights that validated as well as any.

    It stops early once validation has not improved for a good part of the planned steps.
    """
    round_steps = int(np.clip(steps // 10, *_ROUND_STEPS))
    state = _State(classifier, optimisers(run.recipe.optimiser, classifier.network, classifier.head))
    if saved := run.checkpoint.load(stage):
        state.restore(saved)
    remark = "resumed" if saved else ""
    while state.step < steps and state.step - state.best_step <= max(_PATIENCE * steps, 2 * round_steps):
        rng = run.rng(stage, state.step)
        generator = torch_rng(rng)
        torch.manual_seed(int(rng.integers(2**63)))  # dropout
        backward = (
            run.inputs.adversary(run.recipe, generator).backward if run.recipe.attack_weight else _plain
        )
        classifier.train()
        for rows in _batches(run, stage, state.step, min(state.step + round_steps, steps)):
            run.progress(stage, state.step, steps, remark)
            frames = run.varied(as_tensor(run.training.x[rows], run.device), generator)
            classifier.zero_grad()
            backward(
                lambda x: classifier.logits(run.read(classifier, x)), frames, labels[rows].to(run.device)
            )
            state.advance(rate * _schedule(state.step / steps, 1 / steps))
        classifier.eval()
        score, accuracy = _validate(run, classifier)
        state.offer(score, _ROBUSTNESS_SLACK if run.recipe.attack_weight else 0.0)
        remark = f"validation accuracy {accuracy:.3f}"
        run.checkpoint.save(stage, state.tensors())
    if not state.best_weights:
        raise InputError(f"training diverged at learning rate {rate:g}; give the recipe a lower one")
    classifier.eval().load_state_dict(state.best_weights)
    run.progress(stage, steps, steps, remark if state.step == steps else f"stopped early, at {state.step}")


def _plain(logits_of: Logits, frames: Tensor, labels: Tensor) -> None:
    F.cross_entropy(logits_of(frames), labels).backward()


def _schedule(done: float, step: float) -> float:
    return min((done + step) / _WARM_UP, 1.0, (1 - done) / _COOL_DOWN)


def _batches(run: Run, stage: str, first_step: int, last_step: int) -> np.ndarray:
    """The rows of these steps, of shape (steps, batch size): one shuffled epoch after another."""
    n, start, stop = len(run.training), first_step * run.batch_size, last_step * run.batch_size
    epochs = range(start // n, -(-stop // n))
    order = np.concatenate([run.rng(f"{stage} order", epoch).permutation(n) for epoch in epochs])
    return order[start % n :][: stop - start].reshape(-1, run.batch_size)


def _validate(run: Run, classifier: Classifier) -> tuple[float, float]:
    """The Brier score and the accuracy.

    Unlike cross-entropy the score is bounded, so a few confident errors do not favour an untrained network.
    """
    y = torch.tensor(run.validation.y, dtype=torch.long)
    p = run.map(classifier, classifier.logits, run.validation.x).softmax(1)
    brier = (p - F.one_hot(y, p.shape[1])).square().sum(1).mean()
    return brier.item(), (p.argmax(1) == y).float().mean().item()


class _State:
    """All that changes from round to round."""

    def __init__(self, classifier: Classifier, optimisers: list[Optimizer]) -> None:
        self.classifier, self.optimisers = classifier, optimisers
        self.step = self.best_step = 0
        self.best_score = math.inf
        self.best_weights: Tensors = {}

    def advance(self, rate: float) -> None:
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        self.step += 1

    def offer(self, score: float, slack: float) -> None:
        """Keep the present weights if they score within `slack` of the best so far."""
        if score < self.best_score * (1 + slack):
            self.best_step, self.best_score = self.step, min(score, self.best_score)
            self.best_weights = {
                name: values.clone() for name, values in self.classifier.state_dict().items()
            }

    def tensors(self) -> Tensors:
        tensors = {
            "counters": torch.tensor([self.step, self.best_step, self.best_score], dtype=torch.float64)
        }
        for number, optimiser in enumerate(self.optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= under(f"optimiser{number}.{index}", moments)
        return tensors | under("latest", self.classifier.state_dict()) | under("best", self.best_weights)

    def restore(self, tensors: Tensors) -> None:
        step, best_step, self.best_score = tensors["counters"].tolist()
        self.step, self.best_step, self.best_weights = int(step), int(best_step), within("best", tensors)
        self.classifier.load_state_dict(within("latest", tensors))
        for number, optimiser in enumerate(self.optimisers):
            state = optimiser.state_dict()
            indices = state["param_groups"][0]["params"]
            state["state"] = {index: within(f"optimiser{number}.{index}", tensors) for index in indices}
            optimiser.load_state_dict(state)
