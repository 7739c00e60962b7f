from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import rfgrn
from rfgrn.data.kinds import TUNED
from rfgrn.data.load import save_dataset
from rfgrn.data.transforms import profile
from rfgrn.grn.training.fit import train
from rfgrn.nets import NETWORKS, Network
from rfgrn.nets.staged import Staged


class Moments(nn.Module):
    """Measurements that ignore trailing zeros, with a count of the frames that they were taken of."""

    frames = 0

    def forward(self, frames):
        Moments.frames += len(frames)
        iq = torch.complex(*frames.unbind(1))
        power = iq.abs().square()
        lags = [(iq[:, lag:] * iq[:, :-lag].conj()).sum(1).abs() for lag in (1, 2, 4, 8)]
        others = [iq.square().sum(1).abs(), power.square().sum(1) / power.amax(1)]
        return torch.stack([*lags, *others], dim=1) / power.sum(1, keepdim=True)


@pytest.fixture(scope="module")
def recipe(tiny_recipe):
    with pytest.MonkeyPatch.context() as patch:
        network = Network(lambda _: Staged(Moments(), nn.Sequential(nn.Linear(6, 8), nn.Tanh()), 6), 8)
        patch.setitem(NETWORKS, "moments", network)
        yield replace(tiny_recipe, network="moments", attack_weight=0.0, min_steps=30)


@pytest.fixture(scope="module")
def data(draw):
    return draw(1, ["BPSK", "WBFM"], frames=60, snr_db=[14], length=128)


@pytest.fixture(scope="module")
def staged(recipe, data):
    return rfgrn.GRN(recipe, device="cpu").fit(data)


def test_frames_are_measured_once_for_all_recipes_that_share_a_folder(recipe, data, tmp_path):
    Moments.frames = 0
    train(data, recipe, checkpoint_dir=tmp_path)
    train(data, recipe.baseline(), checkpoint_dir=tmp_path)
    assert len(data) <= Moments.frames <= len(data) + 16


def test_a_model_trained_on_measurements_names_frames_and_has_their_gradients(staged, draw):
    fresh = draw(2, ["BPSK", "WBFM"], frames=30, snr_db=[14], length=128)
    assert staged.score(fresh.x, fresh.labels) > 0.9
    x = torch.tensor(fresh.x, requires_grad=True)
    staged.as_torch()(x)[:, 0].sum().backward()
    assert x.grad.abs().sum() > 0


def test_an_adversary_attacks_few_frames_through_the_measurements_and_resumes_exactly(recipe, data, tmp_path):
    attacked = replace(
        recipe.baseline(), attack_weight=1.0, attack_confidence=0.1, min_steps=60, tuning_share=0
    )
    Moments.frames = 0
    whole = train(data, attacked)
    assert len(data) + 32 * attacked.attack_steps < Moments.frames < 10 * len(data)

    def interrupt(stage, done, total, remark):
        if stage == "network" and done == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, attacked, checkpoint_dir=tmp_path, progress=interrupt)
    resumed = train(data, attacked, checkpoint_dir=tmp_path)
    torch.testing.assert_close(resumed.classifier.state_dict(), whole.classifier.state_dict(), rtol=0, atol=0)


def test_a_conditional_open_set_test_is_fitted_and_saved(recipe, draw, tmp_path):
    data = draw(1, ["BPSK", "WBFM"], frames=40, snr_db=[0, 20], length=128)
    model = rfgrn.GRN(replace(recipe, conditional_open_set=True), device="cpu").fit(data)
    model.save(tmp_path / "model")
    assert model.as_torch().expected_density.curves.any()
    loaded = rfgrn.load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.score_samples(data.x[:9]), model.score_samples(data.x[:9]), atol=1e-3)


def test_a_short_frame_is_padded_and_its_profile_is_of_its_own_samples(staged, data):
    short = data.x[:5, :, :64]
    padded = np.pad(short, [(0, 0), (0, 0), (0, 64)])
    np.testing.assert_allclose(staged.predict_proba(short), staged.predict_proba(padded), atol=1e-4)
    assert len(staged.predict(short, false_alarm=0.1)) == 5
    extractor = staged.as_torch().extractor
    expected = profile(torch.tensor(np.tile(short, 16)))
    torch.testing.assert_close(extractor.profile(extractor.prepare(torch.tensor(padded))), expected)


def test_assess_gives_both_answers_from_one_pass(staged, data, draw, tmp_path):
    staged.save(tmp_path / "model")
    model = rfgrn.load_model(tmp_path / "model").add_class(draw(3, ["PAM4"], frames=5).x, "PAM4")
    classifier, x = model.as_torch(), torch.tensor(data.x[:7])
    Moments.frames = 0
    log_likelihood, log_density = classifier.assess(x)
    assert Moments.frames == 7
    torch.testing.assert_close((log_likelihood + classifier.log_prior).log_softmax(1), classifier(x))
    np.testing.assert_allclose(log_density, model.score_samples(data.x[:7]), rtol=1e-5)


def test_tuned_data_stays_tuned_and_its_model_expects_no_symbol_length(data, recipe, tmp_path):
    save_dataset(replace(data, tuned=True), tmp_path / "tuned.npz")
    model = train(rfgrn.load_dataset(tmp_path / "tuned.npz"), replace(recipe.baseline(), min_steps=2))
    assert model.origin.samples_per_symbol is None and model.classifier.kind is TUNED
