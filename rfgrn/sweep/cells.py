"""Cutting a sweep's work into cells, and running those wherever there are workers.

A cell carries its model and its frames. Its bounds and seed come from the sweep alone, so its result does
not depend on where it ran, or beside how many others.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import cloudpickle
import numpy as np
import torch

from rfgrn.checkpoint import Checkpoint, Tensors
from rfgrn.data.batches import as_tensor
from rfgrn.data.dataset import Dataset
from rfgrn.devices import choose_device
from rfgrn.errors import InputError
from rfgrn.progress import Progress, silent
from rfgrn.sweep.networks import AttackTarget, least_batch, repeatable
from rfgrn.sweep.trials import Batch
from rfgrn.workers import LOCAL, Workers

Trial = Callable[[Batch], Tensors]
Arrays = dict[str, np.ndarray]

_GPU_FACTOR = 16  # a GPU has the cells to itself, and wants them large


@dataclass(frozen=True, eq=False)
class Job:
    """One trial of one model on some rows of the data.

    Attributes
    ----------
    model, name : str
        What the model and the trial are called.
    passes : float
        Roughly its work on a frame, in forward passes.
    batches : float
        The most that a cell holds, in units of `least_batch`.
    key : str
        A hash of any other model that the result depends on.
    """

    model: str
    name: str
    network: AttackTarget
    trial: Trial
    rows: np.ndarray
    passes: float
    batches: float
    key: str = ""


class _Cell(NamedTuple):
    job: Job
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{self.job.network.key}{self.job.key}-{self.job.name}-{self.start}-{self.stop}"

    @property
    def seconds(self) -> float:
        return (self.stop - self.start) * self.job.passes * self.job.network.seconds


@dataclass(frozen=True, eq=False)
class Queue:
    """Runs jobs on a data set, cell by cell, and keeps each finished cell.

    Attributes
    ----------
    store : Checkpoint
        Its key must cover all that the results depend on, but for the models.
    cell_size : int, optional
        The examples in a cell. By default it suits each job and the device.
    seed_bits : int
        The size of a cell's seed.
    one_thread : bool
        Whether each cell gets one thread, so that its result is the same on any number of cores.
    """

    data: Dataset
    seed: int
    device: str | None
    workers: Workers
    store: Checkpoint
    progress: Progress
    cell_size: int | None = None
    seed_bits: int = 62
    one_thread: bool = True

    def run(self, stage: str, jobs: Sequence[Job]) -> dict[tuple[str, str], Arrays]:
        """Each job's results, joined along its frames, by its model and name."""
        cells = [cell for job in jobs for cell in self._cut(job)]
        # The longest go first, so that no worker is left alone with one at the end.
        cells.sort(key=lambda cell: -cell.job.passes * cell.job.batches * cell.job.network.seconds)
        named = {cell.name: cell for cell in cells}
        parts: dict[tuple[str, str], list[Tensors]] = defaultdict(list)
        spent = np.cumsum([0, *(cell.seconds + 1e-9 for cell in cells)])
        stays_here = self._local_device.type != "cpu" or not cells
        progress: Progress = silent  # until a cell has to be computed

        def task(name: str) -> Callable[[], Tensors]:
            nonlocal progress
            if progress is silent:
                progress, done = self.progress, spent[sum(map(len, parts.values()))]
                progress(stage, int(100 * done / spent[-1]), 100, "")
            return self._task(named[name])

        seconds = 0 if stays_here else spent[-1] / len(cells)
        results = self._workers_for(jobs).run(
            [cell.name for cell in cells], task, self.store, seconds=seconds
        )
        for cell, tensors, share in zip(cells, results, spent[1:] / spent[-1], strict=True):
            parts[cell.job.model, cell.job.name].append(tensors)
            progress(stage, int(100 * share), 100, f"{cell.job.model}, {cell.job.name}" * int(share < 1))
        return {
            job: {key: np.concatenate([part[key].numpy() for part in found], axis=-1) for key in found[0]}
            for job, found in parts.items()
        }

    @property
    def _local_device(self) -> torch.device:
        """Cells for a cluster are cut as for a CPU, since any worker may get them."""
        return choose_device("cpu" if self.workers.scheduler else self.device)

    def _cut(self, job: Job) -> list[_Cell]:
        batch = least_batch(self.data) * (1 if self._local_device.type == "cpu" else _GPU_FACTOR)
        count = max(1, int(np.ceil(len(job.rows) / (job.batches * batch))))
        bounds = [len(job.rows) * place // count for place in range(count + 1)]
        if self.cell_size:
            bounds = [*range(0, len(job.rows), self.cell_size), len(job.rows)]
        return [_Cell(job, start, stop) for start, stop in pairwise(bounds) if start < stop]

    def _task(self, cell: _Cell) -> Callable[[], Tensors]:
        job, rows = cell.job, cell.job.rows[cell.start : cell.stop]
        seed = int(np.random.default_rng([self.seed, cell.start]).integers(2**self.seed_bits))
        # A worker's GPUs are numbered in its own way.
        device = None if self.workers.scheduler and str(self.device).lower() != "cpu" else self.device
        x, y = self.data.x[rows], self.data.y[rows]
        return partial(_compute, job.model, job.trial, job.network, x, y, seed, device, self.one_thread)

    def _workers_for(self, jobs: Sequence[Job]) -> Workers:
        """A module that cannot be pickled, such as TorchScript, has to stay in this process."""
        for name, network in {job.model: job.network for job in jobs}.items():
            try:
                cloudpickle.dumps(network.module)
            except Exception as error:  # an external model's own code may raise anything
                if self.workers not in (LOCAL, Workers(jobs=1)):
                    raise InputError(
                        f"{name}: cannot be pickled, so no worker can be sent it; "
                        "export it to ONNX, or sweep without workers"
                    ) from error
                return Workers(jobs=1)
        return self.workers


def _compute(
    model: str, trial: Trial, network: AttackTarget, frames: np.ndarray, labels: np.ndarray, seed: int,
    device: str | None, one_thread: bool,
) -> Tensors:  # fmt: skip
    x = as_tensor(frames, choose_device(device))
    network.module.to(x.device)
    try:
        with repeatable(seed) if one_thread else nullcontext():
            return {key: values.cpu() for key, values in trial(Batch(x, labels, network, seed)).items()}
    except InputError as error:
        raise InputError(f"{model}: {error}") from error
