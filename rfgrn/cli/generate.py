"""``rfgrn generate``."""

from pathlib import Path

import click

from rfgrn.cli import options


@click.command()
@click.option(
    "--out", type=options.OUT_FILE, required=True, help="An .npz file, or .h5 for RadioML 2018's layout."
)
@click.option("--classes", default="2016", help="2016, 2018, or modulation names with commas between them.")
@click.option("--frames", default=200, help="Frames for each class at each SNR.")
@click.option("--snr", "snr_db", type=options.Numbers(), help="True SNRs in dB.  [default: as in RadioML]")
@click.option("--length", type=int, help="Samples a frame.  [default: 128; for 2018, 1024]")
@options.seed
def generate(
    out: Path, classes: str, frames: int, snr_db: tuple[float, ...] | None, length: int | None, seed: int
) -> None:
    """Write a labelled synthetic data set."""
    from rfgrn.data.load import save_dataset
    from rfgrn.data.synthetic import PRESETS, generate_dataset

    options.check_output(out)
    names = classes if classes in PRESETS else classes.replace(",", " ").split()
    save_dataset(
        generate_dataset(names, frames_per_cell=frames, snr_db=snr_db, length=length, seed=seed, lazy=True),
        out,
    )
    click.echo(out)
