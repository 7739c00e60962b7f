"""Each feature gives on a GPU what it gives on the CPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import rfgrn
from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.grn.recipe import IMAGE_RECIPES, RECIPES
from rfgrn.sweep.settings import Settings

BRIEFLY = {"epochs": 1, "min_steps": 4, "max_components": 2, "max_rank": 3, "density_iterations": 20}


@pytest.fixture(scope="module")
def exam(draw):
    return draw(2, frames=6)


@pytest.fixture(scope="module")
def model_file(grn, tmp_path_factory):
    grn.save(path := tmp_path_factory.mktemp("gpu") / "grn.safetensors")
    return path


@pytest.fixture
def twins(gpu, model_file):
    """One model, on the CPU and on the GPU."""
    return [rfgrn.load_model(model_file, device=device) for device in ("cpu", gpu)]


# Almost without noise, rounding decides how a few points are dealt among planes. So that case has one plane.
@pytest.mark.parametrize(
    ("count", "n", "n_dims", "noise"), [(3, 600, 20, 0.3), (3, 600, 100, 0.3), (1, 180, 100, 0.003)]
)
def test_a_density_fit(gpu, count, n, n_dims, noise):
    rng = np.random.default_rng(0)
    planes = rng.normal(size=(count, n, 2)) @ rng.normal(size=(count, 2, n_dims))
    points = rng.permutation(np.vstack(planes + noise * rng.normal(size=planes.shape)))
    x, more, held_out = np.split(points, 3)
    here, there = (rfgrn.BNPMFA(device=d, random_state=0).fit(x).partial_fit(more) for d in ("cpu", gpu))
    assert there.score(held_out) == pytest.approx(here.score(held_out), abs=0.001 * n_dims)


def test_prediction_at_any_length(twins, exam):
    for x in exam.x[:], np.tile(exam.x[:], 3)[..., :150]:
        for method in "predict_proba", "score_samples", "transform":
            here, there = (getattr(model, method)(x) for model in twins)
            np.testing.assert_allclose(there, here, rtol=0.02, atol=0.02)  # a GPU may convolve in TF32


def test_priors_and_an_added_class(twins, exam, draw):
    stranger, priors, answers = draw(3, ["8PSK"], frames=10).x[:], [], []
    for model in twins:
        priors.append(model.estimate_priors(exam.x[:]))
        answers.append(model.add_class(stranger, "new").predict(exam.x[:], false_alarm=0.05))
    assert priors[1] == pytest.approx(priors[0], abs=0.02)
    assert np.mean(answers[0] == answers[1]) > 0.9


def _feature_match(model, *args):
    return attacks.feature_match(model, *args, features=model.features, steps=3)


def _universal(model, *args):
    return attacks.universal(model, *args, waveform=attacks.fit_universal(model, *args, steps=2).cpu())


@pytest.mark.parametrize(
    "attack",
    [
        attacks.noise,
        attacks.fgsm,
        partial(attacks.pgd, steps=4, restarts=1),
        partial(attacks.carlini_wagner, steps=3, searches=2),
        partial(attacks.score_based, steps=2, queries=3),
        _feature_match,
        _universal,
    ],
)
def test_an_attack(twins, exam, attack):
    """A GPU draws other random numbers, so only the strength must agree."""
    accuracies = []
    for model in twins:
        x, module = torch.tensor(exam.x[:], device=model.model_.device), model.as_torch()
        attacked = attack(module, x, exam.y, Budget.pnr(x, -10, exam.snr_db, in_band=True))
        accuracies.append(np.mean(module(attacked).argmax(1).cpu().numpy() == exam.y))
    assert attacked.is_cuda and accuracies[1] == pytest.approx(accuracies[0], abs=0.15)


def test_an_lstm_has_gradients_in_evaluation_mode(gpu):
    class Recurrent(torch.nn.LSTM):
        def forward(self, x):
            return super().forward(x.mT)[0].mean(1)

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model, x = Recurrent(2, 3, batch_first=True), torch.randn(4, 2, 8)
    here, there = (attacks.fgsm(model.to(v.device), v, 0, Budget.psr(v, -10)) for v in (x, x.to(gpu)))
    assert attacks.psr_db(here, there.cpu()).max() < -40


def test_a_certificate_and_image_similarity(gpu, twins, exam):
    x, y = torch.tensor(exam.x[:4], device=gpu), torch.tensor(exam.y[:4], device=gpu)
    certificate = attacks.certify(twins[1].as_torch(), x, noise_db=-60, n_samples=20)
    np.testing.assert_array_equal(
        certificate.holds(y, -120), twins[0].predict_proba(exam.x[:4]).argmax(1) == exam.y[:4]
    )
    images = torch.rand(2, 3, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(attacks.ssim(*images.to(gpu)).cpu(), attacks.ssim(*images))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "name"),
    [("frames", "default"), ("frames", "capture"), ("frames", "paper"), ("images", "default")],
)
def test_a_model_trained_on_a_gpu_serves_on_the_cpu(gpu, draw, tmp_path, kind, name):
    data = draw(1, ["BPSK", "CPFSK"], frames=12, length=1024 if name == "capture" else 64)
    x = data.x[:] if kind == "frames" else np.random.default_rng(0).random((len(data), 1, 16, 16), np.float32)
    recipe = (RECIPES if kind == "frames" else IMAGE_RECIPES)[name]
    recipe = replace(recipe, density_method="variational", **BRIEFLY)
    model = rfgrn.GRN(recipe, device=gpu, checkpoint_dir=tmp_path / "work").fit(x, data.y)
    model.save(tmp_path / "grn.safetensors")
    loaded = rfgrn.load_model(tmp_path / "grn.safetensors", device="cpu")
    assert model.model_.device.type == "cuda"
    np.testing.assert_allclose(loaded.predict_proba(x), model.predict_proba(x), atol=0.02)


def test_scoring_a_capture(gpu):
    rng = np.random.default_rng(0)
    iq = 0.02 * rng.standard_normal(80_000, np.float32).view(np.complex64)
    iq[9000:29_000] += 0.2 * np.exp(2j * np.pi * np.cumsum(np.repeat(rng.choice([0.08, 0.12], 1000), 20)))
    (here,), (there,) = (rfgrn.score_capture(iq, rate_hz=1e6, device=d).signals for d in ("cpu", gpu))
    assert there.label == here.label and there.confidence == pytest.approx(here.confidence, abs=0.02)


def test_a_sweep(gpu, grn, exam):
    settings = Settings(("fgsm",), psr_db=(-20,), attack_frames=16, certify_frames=0)
    here, there = (rfgrn.run_sweep(exam, {"grn": grn}, settings, device=d) for d in ("cpu", gpu))
    for ours, theirs in zip(here.models[0].outcomes, there.models[0].outcomes, strict=True):
        assert theirs.correct.mean() == pytest.approx(ours.correct.mean(), abs=0.15)
