import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rfgrn.data.kinds import IMAGES
from rfgrn.data.load import save_dataset
from rfgrn.grn.classifier import Classifier
from rfgrn.paper import experiment
from rfgrn.paper.scales import EXPERIMENTS, SCALES
from rfgrn.progress import silent

COMMAND = "paper --cifar10 ten.npz --cifar100 hundred.npz --radio radio.npz --scale smoke"


@pytest.fixture
def data(run, patterns, draw):
    for name, classes in (("ten", ["rows", "checks"]), ("hundred", ["columns", "plain", "rows"])):
        x, labels = patterns(len(classes), count=15, classes=classes)
        np.savez(f"{name}.npz", x=x, labels=labels)
    save_dataset(draw(0, ["BPSK", "WBFM"], frames=10, length=32), "radio.npz")


def tables():
    return {
        path.stem: list(csv.DictReader(path.open(encoding="utf-8")))
        for path in Path("paper-smoke").glob("*.csv")
    }


def test_every_experiment_runs_on_shared_networks_and_resumes(run, data, monkeypatch):
    trainings, train = [], experiment.train

    def counted(data, recipe, **how):
        trainings.append(recipe)
        if len(trainings) == 4:
            raise KeyboardInterrupt
        return train(data, recipe, **how)

    monkeypatch.setattr(experiment, "train", counted)
    assert run(COMMAND)[0] == 130
    assert run(COMMAND)[0] == 0
    # Hard and soft labels on three sets, two surrogates, our default and its rival, and the one interrupted.
    assert len(trainings) == 6 + 2 + 2 + 1

    found = tables()
    assert set(found) == {*EXPERIMENTS, "figure-4a-curves"}
    assert len({(row["model"], row["attack"]) for row in found["figure-4a-curves"]}) == 4
    cells = {(row["row"], row["column"]): row for row in found["table-1"]}
    assert len(cells) == 6 * 5 and cells["CIFAR-10, paper's GRN", "Black-box FGSM, 0.005"]["paper"] == "0.81"
    for column, low, high in (
        ("Black-box PGD, 1/255", 0.98, 1),
        ("Black-box PGD, eps 1 as printed", -1, 0.3),
    ):
        assert low < float(cells["CIFAR-100, base network", column]["ssim"]) < high
    page = Path("paper-smoke/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 2 and "dB PSR" in page and "mean nothing" in page

    status, _, progress = run(f"{COMMAND} --only sensitivity --only ablation")
    assert (status, progress) == (0, "") and tables() == found

    assert run(f"{COMMAND} --only figure-3 --seed 1")[0] == 0
    assert set(tables()) == {"figure-3"} and not list(Path("paper-smoke").glob("figures/figure-4a.*"))


def test_other_snr_labels_are_other_work(draw, tmp_path):
    scale, frames = SCALES["smoke"], draw(0, ["BPSK", "WBFM"], frames=10, length=32)
    job = experiment.Rerun(scale, tmp_path, 0, "cpu", silent)
    sets = frames, frames, replace(frames, snr_db=frames.snr_db + 2)
    first, same, other = (
        experiment.Experiment("Radio", data, scale.radio, 100, job).store.key for data in sets
    )
    assert first == same != other


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ("hundred ten radio", "swap"),
        ("ten ten radio", "no fewer classes"),
        ("ten radio radio", "holds frames"),
        ("ten hundred ten", "holds images"),
    ],
)
def test_paths_in_the_wrong_places_are_refused(run, data, paths, cause):
    status, _, error = run("paper --cifar10 {}.npz --cifar100 {}.npz --radio {}.npz".format(*paths.split()))
    assert status == 1 and cause in error


def test_the_full_scale_has_the_papers_networks_and_settings():
    full = SCALES["full"]
    assert (full.images.network, full.surrogate.network, full.radio.network) == (
        "all-conv",
        "surrogate",
        "paper",
    )
    assert full.carlini_wagner == (100, 10) and full.images.density_method == "gibbs"
    for recipe in (full.images, full.surrogate, full.default):
        assert Classifier(recipe, 100, (3, 32, 32), None, kind=IMAGES).shape == (3, 32, 32)
