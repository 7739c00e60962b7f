"""Generating frames beside a GNU Radio flowgraph, and beside drawing their noise alone."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from rfgrn import generate_dataset
from tools.speed.bench import Bench
from tools.speed.commands import importing, output_of, run_rfgrn
from tools.speed.harness import COMMAND, PYTHON, Elapsed, Floor, Ours, Peer, Race

_FLOWGRAPH = Path(__file__).with_name("gnuradio_flowgraph.py")
_GNURADIO = "gnuradio.channels, gnuradio.digital"


def races(bench: Bench) -> Iterator[Race]:
    if python := bench.gnuradio or _python_with_gnuradio():
        for about in (300, 25_000):
            yield _qpsk(bench, bench.size(about), python)
    else:
        click.echo(
            "GNU Radio is skipped: no python3 on PATH has it. --gnuradio names one that does.", err=True
        )
    yield _preset(bench, "2016", bench.size(300))
    yield _preset(bench, "2018", bench.size(20))


def _python_with_gnuradio() -> str | None:
    pythons = filter(None, (shutil.which("python3", path=folder) for folder in os.get_exec_path()))
    probe = ["-c", f"import {_GNURADIO}"]
    return next(
        (p for p in pythons if subprocess.run([p, *probe], capture_output=True).returncode == 0), None
    )


def _qpsk(bench: Bench, n_frames: int, python: str) -> Race:
    seed, clock = bench.new_seed(), "process_time" if bench.stopwatch.cpu_time else "perf_counter"
    options = ("--classes=QPSK", "--snr=10", f"--frames={n_frames}", f"--seed={seed}")
    ours = [
        Ours(
            "QPSK", PYTHON, lambda: generate_dataset(["QPSK"], frames_per_cell=n_frames, snr_db=10, seed=seed)
        ),
        Ours("QPSK", COMMAND, lambda: run_rfgrn("generate", *options, "--out", bench.path("set.npz"))),
    ]

    def flowgraph(channel: str) -> Elapsed:
        return Elapsed(output_of(python, _FLOWGRAPH, 128 * n_frames, channel, clock).split()[-1])

    start = importing(_GNURADIO, python)
    rivals = [
        Peer("GNU Radio, fading channel", lambda: flowgraph("fading"), start),
        Floor("GNU Radio, one fixed channel", lambda: flowgraph("static"), start),
    ]
    return Race(f"{n_frames:,} × 128", ours, rivals)


def _preset(bench: Bench, name: str, per_cell: int) -> Race:
    seed = bench.new_seed()
    n_cells, _, length = generate_dataset(name, frames_per_cell=1).x.shape
    shape = (n_cells * per_cell, 2, length)
    return Race(
        f"{shape[0]:,} × {length:,}",
        [Ours(f"all of {name}", PYTHON, lambda: generate_dataset(name, frames_per_cell=per_cell, seed=seed))],
        [
            Floor(
                "NumPy, the noise alone",
                lambda: np.random.default_rng(seed).standard_normal(shape, np.float32),
            )
        ],
    )
