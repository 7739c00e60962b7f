import copy
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import rfgrn
from rfgrn import GRN, Dataset, InputError, attacks, load_model, run_sweep
from rfgrn.data.dataset import digests
from rfgrn.data.images import as_images
from rfgrn.grn.inputs import windows
from rfgrn.grn.recipe import IMAGE_RECIPES, RECIPES
from rfgrn.sweep.settings import ATTACKS, WORST, Settings


def test_it_learns_and_answers_alike_for_every_way_to_hold_an_image(image_grn, patterns, tmp_path):
    x, labels = patterns(1)
    expected = image_grn.predict_proba(x)
    assert image_grn.score(x, labels) > 0.9
    image_grn.save(tmp_path / "m")
    np.testing.assert_array_equal(
        load_model(tmp_path / "m").predict_proba(x.transpose(0, 3, 1, 2) / 255), expected
    )
    np.testing.assert_allclose(image_grn.as_torch()(torch.tensor(as_images(x))).exp(), expected, atol=1e-4)


def test_grey_larger_and_black_images_are_scored(image_grn, patterns):
    x, labels = patterns(1)
    assert image_grn.score(x[..., 0].repeat(3, 1).repeat(3, 2), labels) > 0.85
    assert image_grn.predict_proba(np.zeros((1, 20, 9))).sum() == pytest.approx(1)


def test_an_unseen_pattern_is_unknown_until_it_is_added(image_grn, patterns):
    known, plain = patterns(1)[0], patterns(2, classes=["plain"])[0]
    assert (image_grn.predict(plain, false_alarm=0.1) == "unknown").mean() > 0.8
    assert (image_grn.predict(known, false_alarm=0.1) == "unknown").mean() < 0.3
    assert (copy.copy(image_grn).add_class(plain[:20], "plain").predict(plain[20:]) == "plain").mean() > 0.8


def test_attacks_keep_to_the_pixel_range(image_grn, patterns):
    x = torch.tensor(as_images(patterns(1, count=3)[0])).round()
    for attack in (attacks.noise, attacks.fgsm, attacks.pgd):
        attacked = attack(image_grn.as_torch(), x, 0, attacks.Budget.eps(x, 0.1, bounds=(0, 1)))
        assert attacked.aminmax() == (0, 1) and (attacked - x).abs().max() <= 0.1 + 1e-6


def test_the_wrong_kind_of_input_is_refused(image_grn, grn, lessons, patterns):
    images, labels = patterns(1)
    mistakes = {
        "holds frames, but the model takes images": lambda: image_grn.predict(lessons.x),
        "holds images, but the model takes frames": lambda: grn.predict(images),
        "the model takes frames": lambda: copy.copy(grn).fine_tune(images, labels),
        "the model takes images": lambda: run_sweep(lessons, {"a": image_grn}),
        "channels first": lambda: image_grn.as_torch()(torch.tensor(images / 255.0)),
        "for images, choose from compact": lambda: GRN(RECIPES["default"]).fit(images, labels),
        "for images, choose from default": lambda: GRN("capture").fit(images, labels),
        "or images as": lambda: GRN().fit(images.reshape(len(images), -1), labels),
        "hold NaN": lambda: image_grn.predict(np.full((1, 12, 12), np.nan)),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(InputError, match=cause):
            mistake()


def test_the_sweep_goes_by_eps_and_its_worst_case_falls(image_grn, patterns):
    x, labels = patterns(1, count=8)
    classes, y = np.unique(labels, return_inverse=True)
    settings = Settings(("fgsm", "feature-match", "pgd"), eps=(60 / 255, 1 / 255))
    result = run_sweep(Dataset(as_images(x), y, tuple(classes)), {"grn": image_grn}, settings)
    (model,), everything = result.models, result.everything
    small, large = (model.outcome(WORST, eps).correct.mean() for eps in result.budgets.levels)
    assert small > 0.8 > 0.2 > large and not model.unbounded.correct.any()
    assert 1 > model.outcome("noise", 1 / 255).mean_ssim(everything) > 0.99
    assert model.outcome("noise", 60 / 255).mean_ssim(everything) < 0.5


def test_a_folder_of_images_is_trained_on_described_and_swept(run, patterns):
    for number, (image, label) in enumerate(zip(*patterns(3, count=10), strict=True)):
        Path("set", label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(f"set/{label}/{number}.png")
    assert run("train set --out m.safetensors --recipe quick --epochs 2")[0] == 0
    assert "30 of 12 × 12 grey pixels" in run("info set")[1]
    assert "images of 12 × 12 grey pixels" in run("info m.safetensors")[1]

    status, verdict, _ = run("sweep set --model m.safetensors --eps 2/255,0.1 --attack fgsm --out r")
    assert status == 0 and "of images correctly" in verdict and "eps 2/255" in verdict
    table = list(csv.DictReader(Path("r/results.csv").read_text().splitlines()))
    assert list(table[0]) == [*"model attack psr_db snr_db n accuracy ci_low ci_high".split(), "eps", "ssim"]  # noqa: SIM905
    fgsm = [row for row in table if row["attack"] == "fgsm"]
    assert [(row["eps"], row["n"], row["psr_db"]) for row in fgsm] == [
        ("0.00784314", "6", ""),
        ("0.1", "6", ""),
    ]
    assert float(fgsm[0]["ssim"]) > float(fgsm[1]["ssim"])
    page = Path("r/report.html").read_text(encoding="utf-8")
    assert "SSIM" in page and "frames" not in page and "PSR" not in page and ATTACKS["fgsm"] in page

    for option in ("--psr -20", "--in-band", "--attack universal", "--certify-frames 5", "--eps 8"):
        status, _, error = run(f"sweep set {option}")
        assert status == 1 and error.count("\n") == 1
    noise = np.random.default_rng(0).normal(size=(20_000, 2)) @ [1, 1j]
    (noise + 9 * np.exp(1j * np.arange(20_000)) * np.repeat([0, 1, 0, 0], 5000)).astype("c8").tofile(
        "tone.cf32"
    )
    status, _, error = run("score tone.cf32 --rate 1M --model m.safetensors")
    assert status == 1 and "takes images" in error


def test_fit_leaves_out_a_marked_test_set(patterns):
    images, labels = patterns(0, count=10)
    classes, y = np.unique(labels, return_inverse=True)
    data = rfgrn.Dataset(as_images(images), y, tuple(classes.tolist()), given_test=np.arange(30) >= 24)
    recipe = replace(IMAGE_RECIPES["default"].baseline(), epochs=1, min_steps=2, attack_weight=0)
    seen = rfgrn.GRN(recipe, device="cpu").fit(data).model_.seen
    assert np.array_equal(np.isin(digests(data), seen), ~data.given_test)


@given(st.integers(1, 300), st.integers(1, 100))
def test_windows_cover_every_sample_and_run_in_order(available, length):
    cut = windows(torch.arange(available).expand(1, 2, -1), length)
    assert cut.shape == (1, -(-available // length), 2, length)
    assert len(cut.unique()) == available
    assert ((cut.diff() - 1) % available == 0).all()


@pytest.fixture(scope="session")
def image_grn(patterns):
    """Shared, so tests must not change it."""
    recipe = replace(IMAGE_RECIPES["default"], epochs=1, min_steps=40, head_share=0.4)
    return rfgrn.GRN(recipe, device="cpu").fit(*patterns(0, count=20))
