"""Figure 4a: accuracy against SNR, clean and under black-box FGSM."""

from dataclasses import replace

import numpy as np
import torch

from rfgrn.checkpoint import Tensors
from rfgrn.data.dataset import Dataset
from rfgrn.data.rows import ConcatenatedRows
from rfgrn.data.synthetic import PRESETS, generate_dataset
from rfgrn.paper.experiment import Experiment, Rerun, TrainedModel
from rfgrn.paper.results import Cell, Curve, Finding
from rfgrn.progress import prefixed
from rfgrn.sweep.run import run_sweep
from rfgrn.sweep.sampling import snr_bands
from rfgrn.sweep.settings import CLEAN, NOISE, Settings
from rfgrn.sweep.statistics import accuracy

_EPS = 0.03
_RADIOML_FRAMES_PER_CELL = 1000
_COLUMNS = {
    CLEAN: "No attack",
    "fgsm-surrogate": "Black-box FGSM",
    NOISE: "Noise of equal power",
    "fgsm": "White-box FGSM",
}
_DRAWN = (CLEAN, "fgsm-surrogate")  # the paper's curves; the other two are controls


def generated_radio(job: Rerun) -> Dataset:
    """A stand-in for RadioML 2016.10a, no larger than the scale needs."""
    preset, needed = PRESETS["2016"], job.scale.training_frames + job.scale.test_examples
    frames = min(needed // (len(preset.classes) * len(preset.snr_db)), _RADIOML_FRAMES_PER_CELL)
    return generate_dataset(frames_per_cell=frames, seed=job.seed)


def figure_4a(experiment: Experiment) -> Finding:
    """The paper's four curves, by way of a sweep, with its eps converted to PSR."""
    models = [experiment.grn(), experiment.base()]
    store = experiment.store.narrowed([trained.key for trained in models])
    found = {
        name: values.numpy()
        for name, values in store.once("sweep", lambda: _sweep(experiment, models)).items()
    }
    snr_db = found["snr_db"]
    levels, (band, strong) = np.unique(snr_db).tolist(), list(snr_bands(snr_db).items())[-1]
    cells, curves = [], []
    for trained in models:
        for attack, column in _COLUMNS.items():
            correct = found[f"{trained.name}/{attack}"]
            cells.append(Cell(f"{trained.name}, all SNRs", column, accuracy(correct)))
            cells.append(Cell(f"{trained.name}, {band}", column, accuracy(correct[strong])))
            if attack in _DRAWN:
                curves.append(
                    Curve(trained.name, column, levels, [accuracy(correct[snr_db == s]) for s in levels])
                )
    notes = [
        experiment.scale_of(experiment.base()),
        f"A step of {_EPS} of the frames' range, in every value, is {found['psr_db']:.1f} dB PSR: "
        "perturbation power over received power. The black-box attack is made on a LeNet.",
        *experiment.training.notes,
    ]
    return Finding("Figure 4a: modulation recognition against SNR", notes, cells, curves=curves)


def _sweep(experiment: Experiment, models: list[TrainedModel]) -> Tensors:
    """The sweep gets the training frames too: it never tests on them, but its attacker learns from them."""
    parts, job = (experiment.training, experiment.test), experiment.job
    data = replace(
        experiment.test, x=ConcatenatedRows([part.x for part in parts])[:],
        y=np.concatenate([part.y for part in parts]),
        snr_db=np.concatenate([part.snr_db for part in parts]), groups=None, given_test=None, own_snr_db=None,
    )  # fmt: skip
    settings = Settings(
        ("fgsm-surrogate", "fgsm"), psr_db=(-20,), eps=_EPS, attack_frames=0, certify_frames=0, seed=job.seed
    )
    named = {trained.name: trained.model for trained in models}
    result = run_sweep(
        data, named, settings, device=job.device, progress=prefixed(job.progress, experiment.title)
    )
    found = {f"{m.name}/{attack}": m.outcome(attack).correct for m in result.models for attack in _COLUMNS}
    found |= {"snr_db": result.snr_db, "psr_db": np.array(result.models[0].outcome(NOISE).budget)}
    return {name: torch.tensor(values) for name, values in found.items()}
