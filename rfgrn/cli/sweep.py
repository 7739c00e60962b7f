"""``rfgrn sweep``."""

import os
import re
import shlex
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rfgrn.cli import options
from rfgrn.errors import InputError
from rfgrn.files import atomic_write
from rfgrn.grn.recipe import Recipe
from rfgrn.sweep.settings import ATTACKS, DEFAULTS, FOR_CAPTURES, Settings, suited

if TYPE_CHECKING:
    from rfgrn.data.dataset import Dataset
    from rfgrn.grn.model import Model

_CLAIM = "unfinished.txt"  # holds the command that is training in a folder
_FIRST_RUN_FRAMES_PER_CELL = 200
_FIRST_RUN_ATTACK_FRAMES = 440


def _default(field: str) -> str:
    usual, captures = (
        re.sub(r"[( )]|\.0", "", str(getattr(each, field))) for each in (DEFAULTS, FOR_CAPTURES)
    )
    return f"[default: {usual}; for captures, {captures}]"


@click.command()
@click.argument("data", type=options.PATH, required=False)
@click.option(
    "--model",
    "paths",
    type=options.PATH,
    multiple=True,
    help="A model file, or `shipped`; repeat it to compare several.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="The report's folder.  [default: sweep-report, or the next free number]",
)
@click.option("--recipe", type=options.RECIPE, help="What to train.  [default: default; without DATA, quick]")
@options.start
@options.epochs
@click.option(
    "--attack",
    "attacks",
    type=click.Choice(list(ATTACKS), case_sensitive=False),
    multiple=True,
    help="Run only this attack, beside noise; repeat it for several.  "
    f"[default: all; for captures, {', '.join(FOR_CAPTURES.attacks)}]",
)
@click.option(
    "--psr",
    "psr_db",
    type=options.Numbers(),
    help=f"Budgets in dB of perturbation over received power.  {_default('psr_db')}",
)
@click.option(
    "--eps",
    type=options.Numbers(),
    help="As shares of the data's range: the paper's FGSM step for frames, and the budgets for images.  "
    "[default: 0.03; for images, 1/255,2/255,4/255,8/255,16/255]",
)
@click.option("--in-band", is_flag=True, help="Hold perturbations to the signal's band.")
@click.option(
    "--attack-frames",
    type=int,
    help=f"Frames for iterated attacks; 0 for all; without DATA, {_FIRST_RUN_ATTACK_FRAMES}.  "
    + _default("attack_frames"),
)
@click.option(
    "--certify-frames", type=int, help=f"Frames to certify; 0 for none.  {_default('certify_frames')}"
)
@click.option("--smoothing-db", default=DEFAULTS.smoothing_db, help="Certification noise over frame power.")
@options.sample_format
@options.rate
@options.seed
@options.split_seed
@options.device
@click.pass_obj
def sweep(
    arguments: list[str], data: Path | None, paths: tuple[Path, ...], out: Path | None, recipe: str | None,
    start: Path | None, epochs: float | None, format: str | None, rate_hz: float | None, device: str | None,
    split_seed: int, **measures: Any,
) -> None:  # fmt: skip
    """Report accuracy against SNR, clean and under attack; for images, against the attack's budget.

    Without DATA it uses a generated set. Without --model it first trains a GRN and its softmax baseline
    on 80% of the data. Frames that a model has learned from are never tested on. On recordings it
    fine-tunes the shipped model, and adds noise to make the SNR axis.
    """
    training = {"--recipe": recipe, "--from": start, "--epochs": epochs}
    options.check_exclusive("a given model is not trained", {"--model": paths or None}, training)
    options.check_exclusive("a recipe trains from scratch", {"--recipe": recipe}, {"--from": start})
    given = {name: value for name, value in measures.items() if value not in (None, ())}
    seed = Settings(**given).seed
    command = shlex.join(["rfgrn", *arguments])
    out = out or _free_folder(command)
    options.check_output(out / "report.html")
    dataset = _dataset(data, format, rate_hz, seed)

    from rfgrn.cli.training import plan
    from rfgrn.progress import Printer
    from rfgrn.report.output import write_report
    from rfgrn.report.verdict import verdict
    from rfgrn.sweep.run import default_settings, run_sweep

    suited(Settings(**given), dataset.kind.name)  # a mistake should not wait for the training
    if paths:
        source: AbstractContextManager[dict[str, Model]] = nullcontext(_read(paths, device))
    else:
        chosen, model = plan(
            dataset, recipe or (None if data or start else "quick"), start, epochs=epochs, device=device
        )
        source = _train(dataset, chosen, model, out, command, seed, split_seed, device)
    with source as models:
        settings = default_settings(dataset, models.values())
        if not data:
            settings = replace(settings, attack_frames=min(settings.attack_frames, _FIRST_RUN_ATTACK_FRAMES))
        result = run_sweep(dataset, models, replace(settings, **given), progress=Printer())
        page = write_report(result, out, command=command)
    (out / _CLAIM).unlink(missing_ok=True)
    for note in result.notes:
        click.echo(note, err=True)
    click.echo("\n".join([*verdict(result), f"Report: {page}"]))


def _free_folder(command: str) -> Path:
    """The folder that this very command left unfinished, or else a new one, so that nothing is replaced."""
    folders = map(Path, chain(["sweep-report"], (f"sweep-report-{number}" for number in count(2))))
    claims = (folder / _CLAIM for folder in folders)
    return next(
        c.parent
        for c in claims
        if not c.parent.exists() or (c.exists() and c.read_bytes() == os.fsencode(command))
    )


def _dataset(path: Path | None, format: str | None, rate_hz: float | None, seed: int) -> "Dataset":
    from rfgrn.data.load import load_dataset
    from rfgrn.data.screening import usable
    from rfgrn.data.synthetic import generate_dataset

    if path is None:
        return generate_dataset(frames_per_cell=_FIRST_RUN_FRAMES_PER_CELL, seed=seed)
    return usable(load_dataset(path, format=format, rate_hz=rate_hz))


def _read(paths: tuple[Path, ...], device: str | None) -> dict[str, "Model"]:
    from rfgrn.grn.model_file import read_model

    distinct = len({path.stem for path in paths}) == len(paths)
    return {path.stem if distinct else str(path): read_model(path, device) for path in paths}


def _train(
    data: "Dataset",
    recipe: Recipe,
    start: "Model | None",
    out: Path,
    command: str,
    seed: int,
    split_seed: int,
    device: str | None,
) -> AbstractContextManager[dict[str, "Model"]]:
    from rfgrn.cli.training import trained
    from rfgrn.data.splits import split

    rows, test = split(data, seed=split_seed)
    if not len(test):
        raise InputError(f"{data.name}: has one frame or recording a class, so none to test on; add a second")
    with atomic_write(out / _CLAIM) as file:
        file.write(os.fsencode(command))
    recipes = {out / "grn.safetensors": recipe, out / "softmax.safetensors": recipe.baseline()}
    return trained(data.subset(rows), recipes, start, seed=seed, device=device)
