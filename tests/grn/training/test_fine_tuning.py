from dataclasses import replace

import numpy as np
import pytest

import rfgrn
from rfgrn.cli import main
from rfgrn.data.dataset import digests
from rfgrn.grn.training import fine_tuning, incremental
from tools.made_up import write_capture


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("captures")
    for device in ("remote", "sensor"):
        write_capture(root / "lessons" / device / "a.cf32", device, 0, bursts=2)
    for device in ("remote", "sensor", "sweeper", "pager"):
        for snr_db in (14, 22):
            write_capture(root / "exam" / device / f"{snr_db}.cf32", device, snr_db, snr_db=snr_db, bursts=1)
    return root


@pytest.fixture(scope="module")
def exam(folders):
    return rfgrn.load_dataset(folders / "exam")


def run(*arguments):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, arguments)))
    return end.value.code


def test_fine_tuning_names_other_receptions_and_rejects_other_devices(folders, exam, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "_VARIANTS_A_CLASS", (100, 100))
    assert (
        run("train", folders / "lessons", "--out", tmp_path / "m", "--epochs", 5, "--test-fraction", 0) == 0
    )
    model = rfgrn.load_model(tmp_path / "m")
    expected = np.where(np.isin(exam.labels, ["remote", "sensor"]), exam.labels, "unknown")
    assert np.mean(model.predict(exam.x, false_alarm=0.02) == expected) >= 0.85
    assert np.isin(digests(rfgrn.load_dataset(folders / "lessons")), model.model_.seen).all()


def test_an_added_device_gets_its_name_and_other_signals_keep_theirs(folders, exam, tmp_path, monkeypatch):
    monkeypatch.setattr(incremental, "_VARIANTS", 200)
    assert run("train", folders / "lessons" / "sensor", "--add", "--out", tmp_path / "m") == 0
    before, after = rfgrn.load_model(), rfgrn.load_model(tmp_path / "m")
    assert list(after.classes_) == [*before.classes_, "sensor"]
    expected = np.where(exam.labels == "sensor", "sensor", before.predict(exam.x))
    assert after.predict(exam.x).tolist() == expected.tolist()


def test_adding_refuses_known_classes_and_frames_of_another_kind(exam, draw):
    with pytest.raises(rfgrn.InputError, match="already"):
        rfgrn.load_model().add_classes(replace(exam, classes=("ook", "qpsk", "Chirp", "4fsk")))
    with pytest.raises(rfgrn.InputError, match="fine-tune"):
        rfgrn.load_model("shipped").add_classes(draw(0, frames=1))


def test_an_ordinary_model_is_fine_tuned_on_frames_of_another_length(draw, tiny_recipe):
    plain = replace(tiny_recipe.baseline(), min_steps=10, attack_weight=0, tuning_share=0)
    model = rfgrn.GRN(plain).fit(draw(1, frames=8)).set_params(epochs=3)
    lessons, fresh = (draw(seed, ["GFSK", "PAM4"], frames=30, snr_db=[14], length=100) for seed in (2, 3))
    assert model.fine_tune(lessons).score(fresh.x, fresh.labels) > 0.9
    assert np.isin(digests(lessons), model.model_.seen).all()


@pytest.mark.parametrize("options", ["--add --epochs 3", "--from shipped --recipe quick"])
def test_options_that_contradict_each_other_are_refused(options, capsys):
    assert run("train", "nowhere", "--out", "m", *options.split()) == 1
    assert "do not go together" in capsys.readouterr().err
