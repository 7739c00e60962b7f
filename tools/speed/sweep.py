"""The sweep beside a loop over Foolbox's attacks, with the worst-case accuracy that each finds."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from rfgrn import GRN, Dataset, load_model, run_sweep
from rfgrn.attacks.model import outputs
from rfgrn.sweep.settings import DEFAULTS, WORST, Settings
from tools.quality.attacks import foolbox_contests
from tools.speed.bench import Bench
from tools.speed.commands import importing, run_rfgrn
from tools.speed.harness import COMMAND, PYTHON, Floor, Ours, Peer, Race

_SETTINGS = Settings(("fgsm", "pgd"), psr_db=(-25, -20), attack_frames=0, certify_frames=0)
_IN_FOOLBOX = ("FGSM, L-inf", "PGD, L2")
_LOUDEST_DB = _SETTINGS.psr_db[-1]


def races(bench: Bench) -> Iterator[Race]:
    model, small, large = load_model(bench.model_file), bench.frames(44), bench.frames(330)
    for data, by_command in ((small, []), (large, [partial(_command, bench, bench.saved(large))])):
        ours = [Ours("FGSM and PGD", PYTHON, partial(_sweep, model, data, _SETTINGS))]
        ours += [Ours("FGSM and PGD, with report", COMMAND, job) for job in by_command]
        peer = Peer("A loop over Foolbox", partial(_foolbox, model, data), importing("torch, foolbox"))
        yield _race(data, ours, peer)
    everything = partial(_sweep, model, small, replace(_SETTINGS, attacks=DEFAULTS.attacks))
    floor = Floor("Foolbox's FGSM and PGD alone", partial(_foolbox, model, small))
    yield _race(small, [Ours("all eight attacks", PYTHON, everything)], floor)


def _race(data: Dataset, ours: list[Ours], rival: Peer) -> Race:
    return Race(
        f"{len(data):,} × 128, {len(_SETTINGS.psr_db)} budgets", ours, [rival], "{:.2f} survive".format
    )


def _sweep(model: GRN, data: Dataset, settings: Settings) -> float:
    return run_sweep(data, {"grn": model}, settings).models[0].outcome(WORST, _LOUDEST_DB).correct.mean()


def _command(bench: Bench, data: Path) -> float:
    out = bench.path("report")
    run_rfgrn(
        "sweep", data, "--model", bench.model_file, "--out", out, "--attack-frames=0", "--certify-frames=0",
        *(f"--attack={name}" for name in _SETTINGS.attacks), f"--psr={','.join(map(str, _SETTINGS.psr_db))}",
    )  # fmt: skip
    with (out / "results.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = [r for r in csv.DictReader(file) if r["attack"] == WORST and float(r["psr_db"]) == _LOUDEST_DB]
    return np.average([float(row["accuracy"]) for row in rows], weights=[int(row["n"]) for row in rows])


def _foolbox(estimator: GRN, data: Dataset) -> float:
    """Like the sweep, it attacks only the frames that have survived so far."""
    model, x = estimator.as_torch().requires_grad_(False), torch.as_tensor(data.x)
    y = torch.as_tensor(estimator.classes_.searchsorted(data.labels))
    alive = outputs(model, x).argmax(1) == y
    for psr_db, attack in product(_SETTINGS.psr_db, _IN_FOOLBOX):
        if alive.any():
            contest = next(
                c for c in foolbox_contests(model, x[alive], y[alive], psr_db) if c.attack == attack
            )
            alive[alive.clone()] = outputs(model, contest.peer()).argmax(1) == y[alive]
    return alive.double().mean().item()
