"""Exporting to ONNX, beside opening the result, which the export's own check has to do."""

from collections.abc import Iterator
from pathlib import Path

from rfgrn import export_onnx
from rfgrn.export.runtime import InferenceSession
from tools.speed.bench import Bench
from tools.speed.commands import importing, run_rfgrn
from tools.speed.harness import COMMAND, PYTHON, Floor, Ours, Race


def races(bench: Bench) -> Iterator[Race]:
    yield _race(bench, "A default GRN", bench.model_file)
    yield _race(bench, "The shipped model", "shipped")


def _race(bench: Bench, name: str, model: Path | str) -> Race:
    out = bench.path("model.onnx")
    ours = [
        Ours("ONNX", PYTHON, lambda: export_onnx(model, out)),
        Ours("ONNX", COMMAND, lambda: run_rfgrn("export", model, "--out", bench.path("model.onnx"))),
    ]
    floor = Floor(
        "ONNX Runtime opening the file",
        lambda: InferenceSession(out, providers=["CPUExecutionProvider"]),
        importing("torch, onnx, rfgrn.export.runtime"),
    )
    return Race(name, ours, [floor])
