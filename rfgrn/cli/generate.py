"""``rfgrn generate``."""

from pathlib import Path

import click

from rfgrn.cli import options, overwriting
from rfgrn.errors import InputError

_SCENE_LENGTH, _SCENE_LENGTHS = 1 << 20, (1 << 10, 1 << 25)
_SCENE_TRANSMITTERS = 6


@click.command()
@click.option(
    "--out",
    type=options.OUT_FILE,
    required=True,
    help="An .npz file, .h5 for RadioML 2018's layout, or .sigmf for a scene.",
)
@click.option("--scene", is_flag=True, help="Write one capture of a busy band, with its truth, to score.")
@click.option("--classes", default="2016", help="2016, 2018, or modulation names with commas between them.")
@click.option("--frames", default=200, help="Frames for each class at each SNR.")
@click.option("--snr", "snr_db", type=options.Numbers(), help="True SNRs in dB.  [default: as in RadioML]")
@click.option("--length", type=int, help="Samples a frame.  [default: 128; for 2018, 1024; a scene, 1048576]")
@options.seed
def generate(
    out: Path,
    scene: bool,
    classes: str,
    frames: int,
    snr_db: tuple[float, ...] | None,
    length: int | None,
    seed: int,
) -> None:
    """Write a labelled synthetic data set, or a scene."""
    if scene:
        _write_scene(out, _SCENE_LENGTH if length is None else length, seed)
        return
    from rfgrn.data.load import save_dataset
    from rfgrn.data.synthetic import PRESETS, generate_dataset

    options.check_output(out)
    names = classes if classes in PRESETS else classes.replace(",", " ").split()
    save_dataset(
        generate_dataset(names, frames_per_cell=frames, snr_db=snr_db, length=length, seed=seed, lazy=True),
        out,
    )
    click.echo(out)


def _write_scene(out: Path, length: int, seed: int) -> None:
    from rfgrn.data.synthetic import write_scene
    from rfgrn.radio.scenes import generate_scene

    source_of = click.get_current_context().get_parameter_source
    for name, option in (("classes", "--classes"), ("frames", "--frames"), ("snr_db", "--snr")):
        if source_of(name) is not click.core.ParameterSource.DEFAULT:
            raise InputError(f"{option} is for data sets, and a scene draws its own signals; leave it out")
    if out.suffix.lower() != ".sigmf":
        raise InputError(f"{out}: a scene is a SigMF archive; give --out a name ending in .sigmf")
    shortest, longest = _SCENE_LENGTHS
    if not shortest <= length <= longest:
        raise InputError(
            f"a scene cannot have {length:,} samples; give --length from {shortest:,} to {longest:,}"
        )
    options.check_output(out, kind=overwriting.SCENE)
    write_scene(generate_scene(length, seed, transmitters=_SCENE_TRANSMITTERS), out)
    click.echo(out)
