"""``rfgrn train``."""

from pathlib import Path

import click

from rfgrn.cli import options
from rfgrn.grn.recipe import choose_recipe


@click.command()
@click.argument("data", type=options.PATH)
@click.option("--out", type=options.OUT_FILE, required=True, help="The model file to write.")
@click.option("--recipe", type=options.RECIPE, default="default")
@click.option("--baseline", is_flag=True, help="Train the recipe's softmax baseline instead of its GRN.")
@click.option(
    "--test-fraction",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    help="The share of DATA to keep back for `rfgrn sweep`. A test set that DATA marks is kept back instead.",
)
@options.epochs
@options.seed
@options.split_seed
@options.device
def train(
    data: Path, out: Path, recipe: str, baseline: bool, test_fraction: float, epochs: float | None, seed: int,
    split_seed: int, device: str | None,
) -> None:  # fmt: skip
    """Train one model on DATA. If it is interrupted, the same command resumes."""
    from rfgrn.data.load import load_dataset
    from rfgrn.data.screening import usable
    from rfgrn.data.splits import split

    options.check_output(out, data)
    chosen, dataset = choose_recipe(recipe, epochs=epochs), usable(load_dataset(data))
    for note in dataset.notes:
        click.echo(note, err=True)
    if test_fraction:
        dataset = dataset.subset(split(dataset, test_fraction=test_fraction, seed=split_seed)[0])

    from rfgrn.cli.training import trained

    with trained(dataset, {out: chosen.baseline() if baseline else chosen}, seed=seed, device=device):
        click.echo(out)
