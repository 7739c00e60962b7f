"""Image models under threats. Every finished trial is kept on disk."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rfgrn.attacks import ssim
from rfgrn.grn.batches import as_tensor, map_frames
from rfgrn.grn.checkpoint import Tensors
from rfgrn.paper.bench import Bench, Entrant
from rfgrn.paper.results import Cell
from rfgrn.paper.threats import CLEAN, Threat, perturbed
from rfgrn.sweep.networks import class_numbers
from rfgrn.sweep.statistics import accuracy

_CHUNK = 1000  # images that are attacked, and saved, together


class Trial(NamedTuple):
    """For each of the first test images: whether it was named rightly, and its SSIM to the clean one."""

    correct: np.ndarray
    ssim: np.ndarray


def trial(bench: Bench, victim: Entrant, threat: Threat, count: int | None = None) -> Trial:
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


def cell(bench: Bench, victim: Entrant, threat: Threat, *, row: str, paper: float | None = None) -> Cell:
    """The accuracy of a trial, beside the clean accuracy on the same images."""
    correct, similarity = trial(bench, victim, threat)
    if threat == CLEAN:
        return Cell(row, threat.title, accuracy(correct), paper)
    clean = trial(bench, victim, CLEAN).correct[: len(correct)]
    return Cell(row, threat.title, accuracy(correct), paper, float(clean.mean()), float(similarity.mean()))


def black_box_images(bench: Bench, threat: Threat) -> Tensor:
    """The first test images, as the surrogate's attack left them."""
    chunks = _chunks(_size(bench, threat)[0])
    return torch.cat([_shared(bench, surrogate(bench), threat, rows)["x"].cpu() for rows in chunks])


def surrogate(bench: Bench) -> Entrant:
    """The attacker's network, which learns from the same training images."""
    return bench.trained("surrogate", bench.job.scale.surrogate)


def _source(bench: Bench, victim: Entrant, threat: Threat) -> Entrant:
    if threat.source == "victim":
        return victim
    return bench.base() if threat.source == "base" else surrogate(bench)


def _size(bench: Bench, threat: Threat) -> tuple[int, tuple[int, int]]:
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


def _examples(bench: Bench, entrant: Entrant, rows: range) -> tuple[Tensor, Tensor]:
    labels, device = (
        class_numbers(bench.test, entrant.model.classes)[bench.test.y[rows]],
        entrant.model.device,
    )
    return as_tensor(bench.test.x[np.array(rows)], device), torch.tensor(labels, device=device)


def _crafted(bench: Bench, source: Entrant, threat: Threat, rows: range) -> Tensors:
    x, y = _examples(bench, source, rows)
    seed = int(np.random.default_rng([bench.job.seed, rows.start]).integers(2**63))
    return {"x": perturbed(threat, source.model.classifier, x, y, effort=_size(bench, threat)[1], seed=seed)}


def _shared(bench: Bench, source: Entrant, threat: Threat, rows: range) -> Tensors:
    store = bench.store.narrowed((source.key, threat[1:], _size(bench, threat)[1], rows))
    return store.once("images", partial(_crafted, bench, source, threat, rows))
