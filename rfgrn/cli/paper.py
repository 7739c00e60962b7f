"""``rfgrn paper``."""

import shlex
from pathlib import Path

import click

from rfgrn.cli import options
from rfgrn.cli.folder_lock import locked
from rfgrn.paper.scales import EXPERIMENTS, SCALES


@click.command()
@click.option("--cifar10", type=options.PATH, required=True, help="CIFAR-10, in any layout.")
@click.option("--cifar100", type=options.PATH, required=True, help="CIFAR-100, in any layout.")
@click.option("--radio", type=options.PATH, help="RadioML 2016.10a or its like.  [default: a generated set]")
@click.option(
    "--scale",
    type=click.Choice(list(SCALES), case_sensitive=False),
    default="reduced",
    help="`reduced` suits a CPU and `full` a GPU; `smoke` only shows that all of it runs.",
)
@click.option(
    "--only",
    type=click.Choice(EXPERIMENTS, case_sensitive=False),
    multiple=True,
    help="Run and show only this experiment; repeat it for several.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder of the report and of finished work.  [default: paper-SCALE]",
)
@options.seed
@options.device
@click.pass_obj
def paper(
    arguments: list[str], cifar10: Path, cifar100: Path, radio: Path | None, scale: str,
    only: tuple[str, ...], out: Path | None, seed: int, device: str | None,
) -> None:  # fmt: skip
    """Rerun the GRN paper's experiments. If it is interrupted, the same command resumes."""
    from rfgrn.data.load import load_dataset
    from rfgrn.paper.experiment import Rerun, run_key
    from rfgrn.paper.radio import generated_radio
    from rfgrn.paper.run import rerun
    from rfgrn.progress import Printer
    from rfgrn.report.paper import write_findings

    job = Rerun(SCALES[scale], out or Path(f"paper-{scale}"), seed, device, Printer())
    options.check_output(job.folder / "report.html")
    click.get_current_context().with_resource(locked(job.folder))
    images = load_dataset(cifar10), load_dataset(cifar100)
    signals = load_dataset(radio) if radio else generated_radio(job)
    findings, key = {}, run_key(job, (*images, signals))
    command = shlex.join(["rfgrn", *arguments])
    for name, finding in rerun(*images, signals, job, only or EXPERIMENTS):
        findings[name] = finding
        page = write_findings(findings, job.folder, scale=scale, seed=seed, key=key, command=command)
    click.echo(f"Report: {page}")
