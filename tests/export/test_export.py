import copy
import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import rfgrn
from rfgrn.cli import main
from rfgrn.data.kinds import kind_of
from rfgrn.data.randomised import randomised_dataset
from rfgrn.export.operators import OPERATORS
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.recipe import choose_recipe


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


def test_the_shipped_model_gives_the_same_answers(shipped_onnx, load):
    model, x = rfgrn.load_model(device="cpu"), randomised_dataset(1).x[:]
    (probabilities, _, labels), expected = load(shipped_onnx)(x), model.predict_proba(x)
    # Rounding may tip the receiver's choice between two equal peaks, as a change of gain does in torch.
    assert np.mean(abs(probabilities - expected).max(1) < 1e-3) > 0.85
    assert np.mean(labels == model.classes_[expected.argmax(1)]) > 0.9
    assert metadata(shipped_onnx)["classes"] == model.classes_.tolist()
    onnx.checker.check_model(shipped_onnx, full_check=True)


def test_priors_and_added_classes_are_exported_for_any_batch_and_gain(grn, draw, load, out):
    model = copy.deepcopy(grn).add_class(draw(2, classes=["AM-DSB"], frames=10).x[:], "ÄM")
    rfgrn.export_onnx(model.set_params(priors=[5, 1, 0, 2, 3]), out)
    run, frames = load(out), draw(3, classes=["AM-DSB", "BPSK", "CPFSK", "QAM16"], frames=10).x[:]
    for x in (frames, frames[:1], 1e-25 * frames[::9], 1e25 * frames[::9]):
        probabilities, log_probabilities, labels = run(x)
        np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=1e-3)
        np.testing.assert_allclose(log_probabilities, model.predict_log_proba(x), rtol=1e-3, atol=1e-3)
        assert labels.tolist() == model.predict(x).tolist()
    assert "ÄM" in run(frames)[2]
    assert metadata(out)["classes"] == model.classes_.tolist()


@pytest.mark.parametrize(
    ("shape", "kind", "recipe", "bounds"),
    [((2, 32), "frames", "paper", (-3.0, 3.0)), ((1, 12, 12), "images", "default", None)],
)
def test_softmax_models_with_numbered_classes_are_exported(grn, load, out, shape, kind, recipe, bounds):
    torch.manual_seed(0)
    classifier = Classifier(choose_recipe(recipe, kind), 3, shape, bounds, kind=kind_of(shape)).eval()
    model = rfgrn.GRN()
    model.model_ = replace(grn.model_, classes=[-1, 4, 7], classifier=classifier)
    rfgrn.export_onnx(model, out)
    x = np.random.default_rng(0).random((5, *shape), dtype=np.float32)
    x[0] *= kind == "frames"  # a black image is an image
    probabilities, _, labels = load(out)(x)
    np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=1e-5)
    assert labels.tolist() == model.predict(x).tolist()
    assert load(out)(x * np.nan)[2].tolist() == [-2] * 5


def test_a_bad_frame_gets_no_answer_and_spoils_no_other(shipped_onnx, draw, load):
    x = draw(4, classes=["CPFSK"], frames=4, snr_db=[20], length=4096).x[:]
    x[0], x[1, 0, 9], x[2, 1, 9] = 0, np.nan, np.inf
    probabilities, _, labels = load(shipped_onnx)(x)
    assert np.isnan(probabilities[:3]).all()
    assert labels[:3].tolist() == [""] * 3
    assert probabilities[3].sum() == pytest.approx(1, abs=1e-4)


def test_a_wrong_translation_is_caught_before_anything_is_written(grn, out, monkeypatch):
    monkeypatch.setitem(OPERATORS, "sin", OPERATORS["cos"])
    with pytest.raises(rfgrn.InputError, match="other answers"):
        rfgrn.export_onnx(grn, out)
    assert not list(out.parent.iterdir())


def test_the_model_is_never_replaced(grn, tmp_path, out):
    grn.save(path := tmp_path / "model.safetensors")
    out.symlink_to(path)
    with pytest.raises(rfgrn.InputError, match="the model itself"):
        rfgrn.export_onnx(path, out)
    assert rfgrn.load_model(path).classes_.tolist() == grn.classes_.tolist()


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_a_missing_extra_gives_the_install_command(out, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(rfgrn.InputError, match="pip install onnx onnxruntime"):
        rfgrn.export_onnx("shipped", out)


def test_the_command_replaces_no_other_file(tmp_path, capsys):
    (capture := tmp_path / "capture.cu8").write_bytes(b"samples")
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["export", "shipped", "--out", str(capture)])
    assert "is no ONNX file" in capsys.readouterr().err
    assert capture.read_bytes() == b"samples"
