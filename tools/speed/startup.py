"""Each command on next to no input, beside importing the library that it cannot do without."""

from collections.abc import Iterator

import numpy as np

from rfgrn import generate_dataset
from tools.speed.bench import Bench
from tools.speed.commands import import_floor, importing, run_rfgrn
from tools.speed.harness import COMMAND, Floor, Ours, Race


def races(bench: Bench) -> Iterator[Race]:
    capture = bench.path("noise.cu8")
    bench.rng.normal(128, 8, 8192).astype(np.uint8).tofile(capture)
    data = bench.saved(
        generate_dataset(["BPSK", "QPSK"], frames_per_cell=10, snr_db=10, seed=bench.new_seed())
    )

    def command(name: str, *arguments: object, out: str = "") -> Ours:
        return Ours(
            f"`{name}`",
            COMMAND,
            lambda: run_rfgrn(name, *arguments, *(["--out", bench.path(out)] if out else [])),
        )

    generate = command("generate", "--frames=1", "--snr=10", out="set.npz")
    train = command("train", data, "--epochs=1", out="grn.safetensors")
    cheap = ("--attack=noise", "--psr=-20", "--certify-frames=0")
    sweep = command("sweep", data, "--model", bench.model_file, *cheap, out="report")

    package = Ours("`import rfgrn`", COMMAND, importing("rfgrn"))
    yield Race("None", [package], [Floor("Bare Python", importing("sys"))])
    yield Race("None", [command("--help")], [import_floor("click")])
    yield Race("11 frames", [generate], [import_floor("numpy")])
    yield Race("4,096 samples", [command("info", capture)], [import_floor("numpy")])
    yield Race("4,096 samples", [command("score", capture)], [import_floor("torch")])
    yield Race("The shipped model", [command("info", "shipped")], [import_floor("torch")])
    yield Race("20 frames", [train, sweep], [import_floor("torch")])
