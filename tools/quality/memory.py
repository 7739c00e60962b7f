"""Peak memory of loading a pickle and of scoring a long capture, on Linux, with room for the capture."""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from tools.inputs import write_capture, write_pickle

# Linux hands a child its parent's peak memory, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def report(command: str, path: Path, *options: object) -> None:
    """Print the peak of the command's largest process, and the size of its input."""
    arguments = [sys.executable, "-m", "rfgrn", command, path, *options]
    peak_kib = int(subprocess.check_output([sys.executable, "-S", "-c", _MEASURE, *map(str, arguments)]))
    job = " ".join([command, path.name, *map(str, options[:1])])
    print(f"| `rfgrn {job}` | {path.stat().st_size / 1e6:,.0f} | {peak_kib * 1024 / 1e6:,.0f} |", flush=True)


@click.command(help=__doc__)
@click.option("--frames", default=220_000, show_default=True, help="In the pickle.")
@click.option("--gib", default=10.0, show_default=True, help="The capture's size.")
def main(frames: int, gib: float) -> None:
    rng = np.random.default_rng(0)
    print("| Command | Input, MB | Peak, MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        pickled, capture = Path(folder, "set.pkl"), Path(folder, "capture.cu8")
        write_pickle(pickled, frames, rng)
        report("info", pickled)
        write_capture(capture, int(gib * 2**29), rng)
        report("score", capture)
        report("score", capture, "--html", Path(folder, "page.html"))


if __name__ == "__main__":
    main()
