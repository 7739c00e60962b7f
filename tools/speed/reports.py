"""The sweep's report beside bare matplotlib, and the page of captures beside scoring without it."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from rfgrn import generate_dataset, load_model, run_sweep, write_report
from rfgrn.sweep.settings import Settings
from tools.inputs import BLOCK, write_capture
from tools.speed.bench import Bench
from tools.speed.commands import run_rfgrn
from tools.speed.harness import COMMAND, PYTHON, Floor, Ours, Race

_CHEAP = Settings(("fgsm",), attack_frames=22, certify_frames=0)


def races(bench: Bench) -> Iterator[Race]:
    yield _sweep_report(bench, n_models=1, snr_db=[0, 10])
    yield _sweep_report(bench, n_models=3, snr_db=list(range(-20, 20, 2)))
    for about in (1, 30):
        yield _capture_page(bench, bench.size(about))


def _sweep_report(bench: Bench, n_models: int, snr_db: list[int]) -> Race:
    data = generate_dataset(frames_per_cell=bench.size(10), snr_db=snr_db, seed=bench.new_seed())
    models = dict.fromkeys(map(str, range(n_models)), load_model(bench.model_file))
    result, folder = run_sweep(data, models, _CHEAP), bench.path("report")

    def bare_figures() -> None:
        for _ in folder.glob("figures/*.png"):
            figure = Figure((9, 4))
            figure.add_subplot().plot(snr_db, np.eye(len(snr_db), 4))
            figure.savefig(io.BytesIO(), format="png", dpi=130)
            figure.savefig(io.BytesIO(), format="svg")

    return Race(
        f"{n_models} model(s), {len(snr_db)} SNRs",
        [Ours("sweep", PYTHON, partial(write_report, result, folder))],
        [Floor("matplotlib, as many plain figures", bare_figures)],
    )


def _capture_page(bench: Bench, n_bursts: int) -> Race:
    write_capture(path := bench.path("capture.cu8"), n_bursts * BLOCK, bench.rng)
    return Race(
        f"{n_bursts} burst(s)",
        [
            Ours(
                "`score --html`", COMMAND, lambda: run_rfgrn("score", path, "--html", bench.path("page.html"))
            )
        ],
        [Floor("`rfgrn score` alone", partial(run_rfgrn, "score", path))],
    )
