import csv
import io
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rfgrn import cli, load_dataset, load_model
from rfgrn.cli import main

LIGHT = "--attack fgsm --psr -20 --attack-frames 10 --certify-frames 0"


@pytest.fixture
def run(run):
    """In a folder that holds a small data set."""
    assert run("generate --out d.npz --classes bpsk,16qam --frames 20 --snr -4,12 --length 32")[0] == 0
    return run


def clean_frames(folder):
    with Path(folder, "results.csv").open() as file:
        return sum(int(row["n"]) for row in csv.DictReader(file) if row["attack"] == "none")


def test_generate_and_info(run):
    assert load_dataset("d.npz").x.shape == (80, 2, 32)
    status, out, _ = run("info d.npz")
    assert status == 0 and "BPSK (40), QAM16 (40)" in out and "-4 to 12 dB" in out


def test_a_trained_model_is_swept_on_held_out_frames_or_on_all_of_other_data(run):
    status, out, err = run("train d.npz --out m.safetensors --epochs 3")
    assert (status, out) == (0, "m.safetensors\n") and "network" in err
    assert "64 frames of d.npz" in run("info m.safetensors")[1]
    run("generate --out other.npz --classes bpsk,16qam --frames 5 --snr 12 --seed 1")
    for data in ("d.npz", "other.npz"):
        assert run(f"sweep {data} --model m.safetensors {LIGHT}")[0] == 0
    assert (clean_frames("sweep-report"), clean_frames("sweep-report-2")) == (16, 10)
    assert not list(Path().glob("*.resume"))


def test_a_sweep_without_a_model_trains_both(run):
    status, out, _ = run(f"sweep d.npz --out r --epochs 3 {LIGHT}")
    assert status == 0 and "Beside softmax" in out and out.endswith("report.html\n")
    assert [load_model(f"r/{name}.safetensors").model_.recipe.head for name in ("grn", "softmax")] == [
        "map",
        "softmax",
    ]
    assert clean_frames("r") == 2 * 16


def test_models_with_different_seeds_share_a_test_set(run):
    for seed in (1, 2):
        run(f"train d.npz --out m{seed} --epochs 1 --seed {seed}")
    assert run(f"sweep d.npz --model m1 --model m2 --out r {LIGHT}")[0] == 0
    assert clean_frames("r") == 2 * 16
    run(f"sweep d.npz --model m1 --out r {LIGHT}")
    assert [path.stem for path in Path("r/figures").glob("confusion*")] == ["confusion-1"] * 2


def test_only_the_interrupted_command_returns_to_its_folder(run, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("rfgrn.sweep.run.run_sweep", interrupt)
        assert run(f"sweep d.npz --epochs 1 {LIGHT}")[0] == 130
    assert "sweep-report-2" in run(f"sweep d.npz --epochs 2 {LIGHT}")[1]
    _, out, err = run(f"sweep d.npz --epochs 1 {LIGHT}")
    assert "resumed" in err and out.endswith(f"{Path('sweep-report/report.html')}\n")
    assert not list(Path("sweep-report").glob("*.resume"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sweep missing.pkl", "missing.pkl"),
        ("sweep empty", "empty: is empty"),
        ("train cut.npz --out m", "cut.npz"),
        ("info trap.pkl", "trap.pkl"),
        ("sweep d.npz --model trap.pkl", "trap.pkl"),
        ("train nan.npz --out m", "nan.npz"),
        ("train d.npz --out d.npz", "also an input"),
        ("train d.npz --out empty/m", "cannot be written"),
        ("train d.npz --out m --recipe best", "--recipe"),
        ("train d.npz --out m --device cuda:99", "device"),
        ("sweep d.npz --psr loud", "--psr"),
        ("sweep d.npz --model m --epochs 3", "--epochs"),
        ("generate --out g.npz --classes morse", "morse"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, command, cause):
    Path("empty").touch()
    Path("cut.npz").write_bytes(Path("d.npz").read_bytes()[:5000])
    Path("trap.pkl").write_bytes(pickle.dumps({("BPSK", 0): Trap()}))
    np.savez("nan.npz", x=np.full((4, 2, 32), np.nan), y=[0, 0, 1, 1])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(command)
    assert status != 0 and out == "" and err.count("\n") == 1 and cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rfgrn.sweep", "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "--model" in done.stdout
    assert not {"torch", "numba", "numpy"} & {
        line.split("|")[-1].strip() for line in done.stderr.splitlines()
    }


def test_real_radioml_frames_train_and_sweep(run, shared_data):
    data = shared_data / "radioml"
    assert run("train --out m --epochs 1", data / "radioml_2018_slice.hdf5")[0] == 0
    assert run(f"sweep --model m --out parts {LIGHT}", data / "2018_parts")[0] == 0
    assert clean_frames("parts") > 200


def test_only_training_runs_under_torchrun(run, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    status, _, message = run("generate", "--out", "set.npz")
    assert status == 1 and "torchrun is for `rfgrn train`" in message


@pytest.mark.parametrize(
    ("system", "typed", "meant"),
    [
        ("win32", "*.cu8", ["a.cu8", "a1.cu8", "a[1].cu8"]),
        ("win32", "a[1].cu8", ["a[1].cu8"]),
        ("win32", "a[1].c?8", ["a[1].cu8"]),
        ("win32", "**/b.*", [str(Path("day/b.cu8"))]),
        ("win32", "*.wav", ["*.wav"]),
        ("linux", "*.cu8", ["*.cu8"]),
    ],
)
def test_wildcards_are_expanded_where_the_shell_does_not(tmp_path, monkeypatch, system, typed, meant):
    monkeypatch.chdir(tmp_path)
    Path("day").mkdir()
    for name in ("a[1].cu8", "a1.cu8", "a.cu8", "day/b.cu8"):
        Path(name).touch()
    given = {}
    monkeypatch.setattr(cli.score, "callback", given.update)
    monkeypatch.setattr(cli, "sys", SimpleNamespace(**vars(sys) | {"platform": system}))
    with pytest.raises(SystemExit):
        main(["score", typed])
    assert list(given["paths"]) == meant


@pytest.mark.parametrize("code_page", ["cp1252", "cp437"])
def test_a_name_that_the_code_page_lacks_is_printed_as_escapes(run, monkeypatch, code_page):
    np.savez("named.npz", x=load_dataset("d.npz").x[:4], y=["BPSK", "π/4-电"] * 2)
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), code_page))
    assert run("info named.npz")[0] == 0
    assert rb"/4-\u7535 (2)" in out.buffer.getvalue()
