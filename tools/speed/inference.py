"""`predict_proba` beside the paper's network in plain torch, and beside ONNX Runtime on our own export."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from rfgrn import GRN, export_onnx, load_model
from rfgrn.data.randomised import randomised_frames
from rfgrn.export.runtime import InferenceSession, SessionOptions
from tools.speed import plain_torch
from tools.speed.bench import Bench
from tools.speed.harness import PYTHON, Ours, Peer, Race

Predictor = tuple[str, Callable[[np.ndarray], object]]  # with its name


def races(bench: Bench) -> Iterator[Race]:
    model, x = load_model(bench.model_file), bench.frames(2_500).x
    yield from _races(
        "default GRN", model, x, [_plain_torch(bench, model, x), _onnx(bench, model, x, (32, 128, 512))]
    )

    shipped, x = (
        load_model(),
        randomised_frames("QPSK", bench.size(100), bench.new_seed())[0].astype(np.float32),
    )
    yield from _races("shipped model", shipped, x, [_onnx(bench, shipped, x, (4, 32))])


def _races(job: str, model: GRN, x: np.ndarray, peers: list[Predictor]) -> Iterator[Race]:
    """One frame, then all."""
    for frames in (x[:1], x):
        yield Race(
            f"{len(frames):,} × {x.shape[2]:,}",
            [Ours(job, PYTHON, partial(model.predict_proba, frames))],
            [Peer(name, partial(predict, frames)) for name, predict in peers],
        )


def _plain_torch(bench: Bench, model: GRN, trial: np.ndarray) -> Predictor:
    network = plain_torch.network(trial.shape[2], len(model.classes_)).eval()

    def predict(x: np.ndarray, batch_size: int) -> torch.Tensor:
        return plain_torch.probabilities(network, torch.as_tensor(x), batch_size)

    return "The paper's network, plain torch", _at_best_size(bench, predict, trial, (16, 64, 256))


def _onnx(bench: Bench, model: GRN, trial: np.ndarray, sizes: tuple[int, ...]) -> Predictor:
    export_onnx(model, path := bench.path("model.onnx"))
    options = SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next side
    session = InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def predict(x: np.ndarray, batch_size: int) -> list[object]:
        starts = range(0, len(x), batch_size)
        return [session.run(["probabilities"], {"frames": x[start : start + batch_size]}) for start in starts]

    return "ONNX Runtime, our export", _at_best_size(bench, predict, trial, sizes)


def _at_best_size(
    bench: Bench, predict: Callable[..., object], trial: np.ndarray, sizes: tuple[int, ...]
) -> Callable[[np.ndarray], object]:
    return partial(predict, batch_size=bench.stopwatch.fastest(partial(predict, trial[: max(sizes)]), sizes))
