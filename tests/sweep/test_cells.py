import os
import signal
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from rfgrn import Rival, Workers, attacks, run_sweep
from rfgrn.cli import main
from rfgrn.data.load import save_dataset
from rfgrn.data.rows import RowSubset
from rfgrn.sweep import cells
from rfgrn.sweep.budgets import PowerBudgets
from rfgrn.sweep.settings import Settings, suited

SETTINGS = Settings(("fgsm", "pgd"), psr_db=(-15,), attack_frames=8, certify_frames=0)
HERE = Workers(jobs=1)


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """Makes cells small, and lists those that have finished anywhere. The file `kill` costs one a worker."""
    folder, task = tmp_path / "ledger", cells.Queue._task
    folder.mkdir()

    def logged(queue, cell):
        work, name = task(queue, cell), cell.name

        def run():
            if "-pgd-" in name:
                with suppress(FileNotFoundError):
                    (folder / "kill").unlink()
                    time.sleep(1)  # lets this worker's last result reach the sweep
                    os.kill(os.getpid(), signal.SIGKILL)
            result = work()
            (folder / f"{name}.{time.monotonic_ns()}").touch()
            return result

        return run

    monkeypatch.setattr(cells.Queue, "_task", logged)
    monkeypatch.setattr(cells, "least_batch", lambda data: 2)
    return lambda: sorted(path.stem for path in folder.iterdir())


@pytest.fixture
def linear(exam):
    torch.manual_seed(0)
    return Rival(
        torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(128, 4)), exam.classes, input_shape=(2, 64)
    )


def numbers(result):
    (model,) = result.models
    outcomes = [(o.attack, o.budget, o.correct.tolist()) for o in (*model.outcomes, model.unbounded)]
    return outcomes, model.confidence.tolist()


def stop_at(percent):
    def progress(stage, done, total, remark):
        if done >= percent:
            raise KeyboardInterrupt

    return progress


def test_two_processes_give_exactly_the_result_of_one(grn, exam, ledger):
    here, there = (run_sweep(exam, {"grn": grn}, SETTINGS, workers=Workers(jobs=jobs)) for jobs in (1, 2))
    assert numbers(here) == numbers(there) and len(ledger()) == 2 * len(set(ledger())) >= 16


def test_a_cluster_gives_that_result_through_a_killed_worker_and_an_interruption(
    grn, exam, ledger, cluster, tmp_path
):
    def sweep(**options):
        options |= {"workers": Workers(cluster.scheduler_address), "checkpoint_dir": tmp_path / "kept"}
        return run_sweep(exam, {"grn": grn}, SETTINGS, **options)

    (tmp_path / "ledger" / "kill").touch()
    with pytest.raises(KeyboardInterrupt):
        sweep(progress=stop_at(1))
    kept = [path.stem.split("-", 1)[1] for path in (tmp_path / "kept").iterdir()]
    resumed, ran = sweep(), ledger()
    assert kept and "kill" not in ran and [ran.count(name) for name in kept] == [1] * len(kept)
    assert numbers(sweep()) == numbers(resumed) and ledger() == ran
    assert numbers(run_sweep(exam, {"grn": grn}, SETTINGS, workers=HERE)) == numbers(resumed)


def test_kept_cells_serve_only_the_same_weights_frames_labels_and_seed(linear, exam, light, ledger, tmp_path):
    def cells_run(data=exam, seed=0):
        before, settings = len(ledger()), replace(light, attacks=(), attack_frames=2, seed=seed)
        run_sweep(data, {"": linear}, settings, workers=HERE, checkpoint_dir=tmp_path / "kept")
        return len(ledger()) - before

    everything, x = cells_run(), exam.x.copy()
    x[-1, 0, 0] += 1e-3
    assert everything and not cells_run()
    assert (
        everything
        == cells_run(seed=1)
        == cells_run(replace(exam, x=x))
        == cells_run(replace(exam, y=exam.y[::-1]))
    )
    linear.module[1].weight.data[0, 0] += 1e-8
    assert cells_run() == everything


def test_the_command_resumes_with_given_models_and_other_jobs(grn, exam, ledger, tmp_path, monkeypatch):
    def run(more, progress):
        monkeypatch.setattr("rfgrn.progress.Printer", lambda: progress)
        with pytest.raises(SystemExit) as end:
            main(f"sweep d.npz --model m --attack fgsm --attack-frames 4 --certify-frames 0 {more}".split())
        return end.value.code

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "rfgrn.report.sweep.write_report", lambda result, out, command: (out / "page").touch()
    )
    save_dataset(exam, "d.npz")
    grn.save("m")
    assert run("--jobs 1", stop_at(50)) == 130 and (stopped := ledger())
    assert run("", stop_at(101)) == 0
    assert len(stopped) < len(ledger()) == len(set(ledger()))
    assert [str(path) for path in Path().glob("sweep-report*/*")] == ["sweep-report/page"]


def test_frames_on_disk_are_read_a_cell_at_a_time(linear, exam, light):
    class Watched:
        shape, reads = (20_000, *exam.x.shape[1:]), []

        def __getitem__(self, rows):
            self.reads.append(len(rows))
            return exam.x[rows % len(exam)]

    rows = np.arange(20_000)
    data = replace(exam.subset(rows % len(exam)), x=RowSubset(Watched(), rows, rows.astype(np.uint64)))
    result = run_sweep(data, {"": linear}, replace(light, attack_frames=0), workers=HERE)
    assert len(result.models[0].outcome("fgsm", -20).rows) == 20_000 and max(Watched.reads) <= 8192


@pytest.mark.parametrize("in_band", [False, True])
def test_bursts_in_one_batch_get_the_budgets_that_they_would_alone(grn, exam, in_band):
    x, lengths = torch.tensor(exam.x[-3:]), (64, 40, 23)
    for frame, length in zip(x, lengths, strict=True):
        frame[:, length:] = 0
    budgets = PowerBudgets(suited(Settings(in_band=in_band), "frames"), replace(exam, tuned=True))
    budget, classifier = budgets.budget(x, -10), grn.as_torch()
    for attack in (attacks.noise, attacks.fgsm, partial(attacks.pgd, steps=2, restarts=1)):
        perturbed = attack(classifier, x, classifier(x).argmax(1), budget)
        for row, length in enumerate(lengths):
            burst, attacked = x[[row], :, :length], perturbed[[row], :, :length]
            assert attacks.Budget.psr(burst, -10, in_band=in_band).holds(burst, attacked)
            assert attacks.psr_db(burst, attacked) > -11 and not perturbed[row, :, length:].any()


def test_one_gradient_serves_every_budget_of_fgsm(result, grn, exam):
    x, y, classifier = torch.tensor(exam.x), np.searchsorted(grn.classes_, exam.labels), grn.as_torch()
    for psr_db in result.settings.psr_db:
        attacked = attacks.fgsm(classifier, x, y, attacks.Budget.psr(x, psr_db, norm="linf"))
        correct = classifier(attacked).argmax(1).numpy() == y
        np.testing.assert_array_equal(result.models[0].outcome("fgsm", psr_db).correct, correct)
