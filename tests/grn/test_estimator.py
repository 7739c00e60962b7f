import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rfgrn import GRN, InputError
from rfgrn.grn.recipe import RECIPES


@pytest.fixture(scope="module")
def strong(draw):
    return draw(2, snr_db=[14])


@pytest.fixture(scope="module")
def hasty(tiny_recipe):
    return replace(tiny_recipe, min_steps=4)


def test_it_names_fresh_frames(grn, strong):
    assert grn.score(strong.x, strong.labels) > 0.9


def test_layout_and_gain_make_no_difference(grn, strong):
    x, expected = strong.x, grn.predict_proba(strong.x)
    for same in (x[:, 0] + 1j * x[:, 1], x.transpose(0, 2, 1), x * 1e-25, x.astype(float) * 1e25):
        np.testing.assert_allclose(grn.predict_proba(same), expected, atol=1e-4)


@pytest.mark.parametrize(("length", "least"), [(1000, 0.9), (48, 0.7)])
def test_it_takes_other_frame_lengths(grn, draw, length, least):
    data = draw(3, frames=20, snr_db=[14], length=length)
    assert grn.score(data.x, data.labels) > least


def test_as_torch_is_predict_proba_and_its_gradient_is_the_true_one(grn, strong):
    weighted = copy.copy(grn).set_params(priors=[1, 2, 3, 4])
    module, x = weighted.as_torch(), torch.tensor(strong.x[::40])
    np.testing.assert_allclose(module(x).exp(), weighted.predict_proba(x.numpy()), atol=1e-6)
    assert torch.autograd.gradcheck(
        module.double(), x[:2].double().requires_grad_(), eps=1e-7, fast_mode=True
    )
    assert grn.predict_proba(strong.x).dtype == np.float32  # the module was a copy


def test_priors_follow_bayes_rule_without_a_new_fit(grn, draw):
    x, weights = draw(4).x, np.array([5, 1, 0, 2])
    expected = copy.copy(grn).set_params(priors="uniform").predict_proba(x) * weights
    found = copy.copy(grn).set_params(priors=weights).predict_proba(x)
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=1e-5)


def test_priors_are_estimated_from_unlabelled_frames(grn, draw):
    x = np.concatenate([draw(5, ["BPSK"], frames=300).x, draw(6, ["WBFM"], frames=100).x])
    assert grn.estimate_priors(x) == pytest.approx(
        {"BPSK": 0.75, "CPFSK": 0, "QAM16": 0, "WBFM": 0.25}, abs=0.1
    )


def test_unknown_keeps_its_false_alarm_rate_and_finds_a_strange_signal(grn, draw):
    known = draw(7, frames=200).x
    chirps = np.exp(1j * (np.arange(64) + np.arange(50)[:, None]) ** 2 / 30)
    assert np.mean(grn.predict(known, false_alarm=0.1) == "unknown") == pytest.approx(0.1, abs=0.05)
    assert np.mean(grn.predict(chirps, false_alarm=0.1) == "unknown") > 0.9
    scores = np.r_[grn.score_samples(known), grn.score_samples(chirps)]
    assert roc_auc_score(np.arange(len(scores)) < len(known), scores) > 0.95
    with pytest.raises(InputError, match="validation frames"):
        grn.predict(known, false_alarm=1e-6)


def test_a_class_is_added_from_ten_examples_and_the_rest_stay(grn, draw, strong):
    wider = copy.copy(grn).add_class(draw(8, ["OOK"], frames=10, snr_db=[14]).x, "OOK")
    assert np.mean(wider.predict(draw(9, ["OOK"], snr_db=[14]).x) == "OOK") > 0.7
    assert wider.score(strong.x, strong.labels) > grn.score(strong.x, strong.labels) - 0.05
    np.testing.assert_array_equal(wider.transform(strong.x), grn.transform(strong.x))
    assert "OOK" not in grn.classes_
    with pytest.raises(InputError, match="already"):
        wider.add_class(strong.x, "ook")


def test_it_works_in_a_pipeline_and_a_search_with_integer_labels(hasty, strong):
    pipeline = make_pipeline(FunctionTransformer(np.negative), GRN(hasty))
    search = GridSearchCV(pipeline, {"grn__priors": [None, [1, 0, 0, 0]]}, cv=2, error_score="raise")
    search.fit(strong.x, 10 * strong.y)
    assert search.best_params_ == {"grn__priors": None}
    assert search.classes_.tolist() == [0, 10, 20, 30]
    assert (pickle.loads(pickle.dumps(search)).predict(strong.x) == search.predict(strong.x)).all()


def test_the_papers_recipe_runs_through_gibbs_and_stays_finite(strong):
    recipe = replace(
        RECIPES["paper"], epochs=1, min_steps=2, density_iterations=9, max_components=3, max_rank=4
    )
    model = GRN(recipe).fit(strong.x[::3, :, :32], strong.labels[::3])
    np.testing.assert_allclose(model.predict_proba(strong.x).sum(1), 1, atol=1e-4)


@pytest.mark.parametrize("examples", [1, 2])
def test_a_rare_class_and_bad_frames_do_not_stop_training(hasty, strong, examples):
    x, labels = strong.x[: 120 + examples].copy(), strong.labels[: 120 + examples]
    x[0], x[1, 0, 5] = 0, np.nan
    model = GRN(hasty).fit(x, labels, groups=strong.y[: len(x)])
    assert model.classes_.tolist() == ["BPSK", "CPFSK", "QAM16"]
    assert np.isfinite(model.predict_log_proba(strong.x)).all()


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_a_frame_without_a_signal_gets_no_answer(grn, strong, value):
    x = strong.x.copy()
    x[7] = value
    with pytest.raises(InputError, match="row 7"):
        grn.predict(x)


def test_unusable_training_input_is_named(strong):
    x, labels = strong.x, strong.labels
    for model, arguments, cause in [
        (GRN(), (x, labels[1:]), "y has shape"),
        (GRN(), (x[:9], labels[:9]), "1 class"),
        (GRN(), (x[::60], labels[::60]), "two different examples"),
        (GRN(), (x[:, :, :8], labels), "8 samples"),
        (GRN(), (x, np.linspace(0, 1, len(x))), "class labels"),
        (GRN(), (strong, labels), "own labels"),
        (GRN("best"), (x, labels), "choose from"),
        (GRN(priors=[1]), (x, labels), "priors"),
        (GRN(device="tpu"), (x, labels), "device"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.fit(*arguments)
    with pytest.raises(NotFittedError):
        GRN().predict(x)


def test_silence_after_a_burst_changes_nothing(grn, strong):
    padded = np.pad(strong.x, [(0, 0), (0, 0), (0, 128)])
    np.testing.assert_allclose(grn.predict_proba(padded), grn.predict_proba(strong.x), atol=1e-4)


def test_false_alarms_are_spread_over_the_answers_and_refused_for_short_frames(grn, draw):
    x = draw(7, frames=300).x
    answers, unknown = grn.predict(x), grn.predict(x, false_alarm=0.2) == "unknown"
    assert [unknown[answers == name].mean() for name in grn.classes_] == pytest.approx([0.2] * 4, abs=0.12)
    with pytest.raises(InputError, match="short frames"):
        grn.predict(x[:, :, :40], false_alarm=0.2)


def test_a_ruled_out_class_is_never_named_and_keeps_outputs_finite(grn, strong):
    model = copy.copy(grn).set_params(priors={"QAM16": 1, "WBFM": 1})
    assert set(model.predict(strong.x)) == {"QAM16", "WBFM"}
    assert np.isfinite(model.predict_log_proba(strong.x)).all()
    with pytest.raises(InputError, match="no weight"):
        model.add_class(strong.x, "OOK")


@pytest.mark.parametrize("frames", [4, 40])
def test_an_added_class_does_not_swallow_those_of_a_small_training_set(draw, tiny_recipe, frames):
    model = GRN(replace(tiny_recipe, min_steps=30)).fit(draw(1, ["BPSK", "CPFSK"], frames, snr_db=[0, 14]))
    model.add_class(draw(2, ["OOK"], frames=6, snr_db=[14]).x, "OOK")
    assert np.mean(model.predict(draw(3, ["BPSK", "CPFSK"], snr_db=[14]).x) == "OOK") < 0.25
