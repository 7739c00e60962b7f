"""Options and checks that several commands share."""

import tempfile
from pathlib import Path
from typing import Any

import click

from rfgrn.errors import InputError
from rfgrn.grn.recipe import RECIPES

PATH = click.Path(path_type=Path)
OUT_FILE = click.Path(path_type=Path, dir_okay=False)
RECIPE = click.Choice(list(RECIPES), case_sensitive=False)

_SEED: dict[str, Any] = {"type": click.IntRange(0, 2**63 - 1), "default": 0, "metavar": "N"}
seed = click.option("--seed", help="Fixes every random choice but the split.", **_SEED)
split_seed = click.option(
    "--split-seed", help="Chooses the test frames. Models to compare must share it.", **_SEED
)
device = click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
epochs = click.option("--epochs", type=float, help="Replaces the recipe's number of epochs.")


class Numbers(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[float, ...]:
        try:
            return tuple(float(number) for number in value.replace(",", " ").split())
        except ValueError:
            self.fail(f"{value!r} is not a list like -20,-10,0.", param, ctx)


def check_output(out: Path, *inputs: Path) -> None:
    """Find out before a long job that its result can be written, and that it would not replace an input."""
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: is also an input; give --out another name")
    try:
        tempfile.TemporaryFile(
            dir=next(folder for folder in out.resolve().parents if folder.exists())
        ).close()
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}); give --out another place") from error
