"""Jobs that are other processes."""

import subprocess
import sys
from functools import partial
from typing import IO

from tools.speed.harness import Floor, Job

RFGRN = (sys.executable, "-m", "rfgrn")


def output_of(*command: object, stdin: IO[bytes] | None = None) -> str:
    """Run a command, which has to succeed."""
    done = subprocess.run(list(map(str, command)), stdin=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)} failed: {done.stderr}")
    return done.stdout


run_rfgrn = partial(output_of, *RFGRN)


def importing(modules: str, python: str = sys.executable) -> Job:
    """Starting Python, importing these and ending."""

    def job() -> None:
        output_of(python, "-c", f"import {modules}")

    return job


def import_floor(modules: str) -> Floor:
    """What any command that needs these modules has to wait for."""
    return Floor(f"`import {modules}`", importing(modules))
