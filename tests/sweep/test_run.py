from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import rfgrn
from rfgrn import Dataset, InputError, run_sweep
from rfgrn.sweep.results import masking_signs
from rfgrn.sweep.sampling import Sampler
from rfgrn.sweep.selection import select_test_frames
from rfgrn.sweep.settings import DEFAULTS, WORST, Settings
from rfgrn.sweep.statistics import accuracy, calibration_error, paired_difference


@given(st.integers(1, 500), st.floats(0, 1))
def test_intervals_are_scipys_wilson_intervals(n, share):
    k = round(n * share)
    expected = binomtest(k, n).proportion_ci(method="wilson")
    assert accuracy(np.arange(n) < k) == pytest.approx((n, k / n, *expected), abs=1e-6)


def test_paired_intervals_cover_the_true_difference_95_times_in_100():
    luck = np.random.default_rng(0).random((2000, 300))
    leads = [paired_difference(row < 0.8, (row > 0.05) & (row < 0.82)) for row in luck]
    assert np.mean([lead.low <= 0.03 <= lead.high for lead in leads]) == pytest.approx(0.95, abs=0.015)


def test_calibration_error_is_the_weighted_gap():
    confidence, correct = np.array([1, 1, 1, 1, 0.5]), np.array([1, 1, 1, 0, 1], bool)
    assert calibration_error(confidence, correct) == pytest.approx(0.8 * 0.25 + 0.2 * 0.5)


def test_samples_take_their_share_of_every_cell():
    y, snr_db = np.arange(1200) % 4, np.repeat([0.0, 10, 20], 400)
    rows = Sampler(y, snr_db, 0).even(np.arange(1200), 120)
    assert np.unique([y[rows], snr_db[rows]], axis=1, return_counts=True)[1].tolist() == [10] * 12


def test_clean_results_are_the_models_own_predictions(result, grn, exam):
    np.testing.assert_array_equal(result.models[0].outcome().correct, grn.predict(exam.x) == exam.labels)
    assert result.confusion(result.models[0], result.everything).trace() == sum(
        grn.predict(exam.x) == exam.labels
    )


def test_the_worst_case_is_per_frame_and_never_rises_with_the_budget(result):
    for model in result.models:
        small, large = (model.outcome(WORST, psr_db) for psr_db in result.settings.psr_db)
        for name in DEFAULTS.attacks:
            assert (large.correct <= model.outcome(name, -12).at(large.rows)).all()
        assert (large.correct <= small.correct).all() and large.correct.sum() < small.correct.sum()


def test_attacks_beat_noise_of_equal_power_and_raise_no_alarm(result):
    _, strong = result.strongest
    for model in result.models:
        noise = model.outcome("noise", -12).accuracy(strong).value
        for name in ("fgsm", "pgd", "carlini-wagner", "gradient-free", "feature-match"):
            assert model.outcome(name, -12).accuracy(strong).value < noise - 0.1
        assert not masking_signs(result, model)


def test_the_papers_eps_is_converted_to_psr(result, exam):
    expected = 10 * np.log10((0.03 * np.ptp(exam.x)) ** 2 / np.mean(exam.x**2))
    assert result.models[0].outcome("fgsm").budget == pytest.approx(expected, abs=0.06)


@pytest.mark.filterwarnings("ignore:the model's gradient")
@pytest.mark.parametrize(("slope", "sign"), [(0, "or is zero, on 8 of 8"), (-1, "gradient-free beats PGD")])
def test_a_model_with_useless_gradients_raises_the_alarm(grn, draw, slope, sign):
    model = grn.current_model()
    model.classifier = grn.as_torch()
    model.classifier.register_forward_pre_hook(
        lambda _, inputs: inputs[0].detach() + slope * (inputs[0] - inputs[0].detach())
    )
    settings = Settings(("pgd", "gradient-free"), psr_db=(-12,), certify_frames=0)
    with torch.no_grad():
        masked = run_sweep(draw(2, frames=10 if slope else 2, snr_db=[14]), {"masked": model}, settings)
    assert any(sign in alarm for alarm in masking_signs(masked, masked.models[0]))


def test_frames_that_a_model_has_seen_and_their_recordings_are_not_tested(grn, lessons, exam):
    x, y = np.concatenate([lessons.x[:50], exam.x]), np.r_[lessons.y[:50], exam.y]
    groups = np.r_[np.arange(50), 7, np.arange(51, len(y))]
    selection = select_test_frames(Dataset(x, y, exam.classes, groups=groups), {"grn": grn.model_})
    assert selection.test.tolist() == list(range(51, len(y)))
    with pytest.raises(InputError, match="trained on all of it"):
        select_test_frames(lessons, {"grn": grn.model_})


def test_classes_spelling_length_and_scale_are_reconciled_and_said(grn, draw, light):
    data = draw(3, ["QAM16", "OOK", "WBFM"], frames=20, snr_db=[14], length=200)
    result = run_sweep(replace(data, x=data.x * 1e4, classes=("16qam", "OOK", "FM")), {"grn": grn}, light)
    assert result.classes == ("16qam", "FM")
    assert result.models[0].outcome().correct.mean() > 0.9
    for fact in ("16qam as QAM16", "FM as WBFM", "20 frames", "OOK", "4 windows", "unit power"):
        assert fact in " ".join(result.notes + result.caveats)
    with pytest.raises(InputError, match="none of its classes"):
        run_sweep(replace(data, classes=("a", "b", "c")), {"grn": grn}, light)


def test_a_continuous_snr_is_rounded(grn, exam, light):
    result = run_sweep(replace(exam, snr_db=np.linspace(0, 9.9, len(exam))), {"grn": grn}, light)
    assert list(result.levels) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(
    "bad", [{"attacks": ("laser",)}, {"psr_db": ()}, {"psr_db": (np.nan,)}, {"eps": 0}, {"seed": -1}]
)
def test_impossible_settings_are_refused(bad):
    with pytest.raises(InputError):
        Settings(**bad)


def test_one_loud_frame_does_not_move_the_papers_eps(result, grn, exam, light):
    x = exam.x.copy()
    x[0] *= 100
    loud = run_sweep(replace(exam, x=x), {"grn": grn}, light)
    assert loud.models[0].outcome("fgsm").budget == result.models[0].outcome("fgsm").budget


def test_a_lopsided_test_set_is_said(grn, lessons, exam):
    x, y, snr_db = (
        np.concatenate([getattr(lessons, k), getattr(exam, k)[:15]]) for k in ("x", "y", "snr_db")
    )
    assert "1 of 8" in select_test_frames(Dataset(x, y, exam.classes, snr_db), {"": grn.model_}).caveats[0]


def test_rescaled_and_rounded_training_frames_are_not_tested(grn, lessons, exam, tmp_path):
    grn.save(tmp_path / "m")
    x, y = np.concatenate([exam.x, lessons.x[::-1]]), np.r_[exam.y, lessons.y[::-1]]
    data = Dataset(np.rint(3000.7 * x), y, exam.classes)
    selection = select_test_frames(data, {"grn": rfgrn.load_model(tmp_path / "m")})
    assert selection.test.tolist() == list(range(len(exam))) and not selection.caveats


def test_a_model_without_sketches_keeps_its_exact_record_and_says_what_it_may_miss(grn, lessons, exam):
    models = {"early": replace(grn.model_, sketches=grn.model_.sketches[:0])}
    data = Dataset(np.concatenate([exam.x, lessons.x]), np.r_[exam.y, lessons.y], exam.classes)
    selection = select_test_frames(data, models)
    assert selection.test.tolist() == list(range(len(exam))) and not selection.caveats
    assert "rescaled" in select_test_frames(replace(data, x=2 * data.x), models).caveats[0]


def test_a_test_set_is_not_called_clean_if_only_some_altered_copies_are_found(grn, lessons, exam):
    data = Dataset(2 * np.concatenate([exam.x, lessons.x[::2]]), np.r_[exam.y, lessons.y[::2]], exam.classes)
    selection = select_test_frames(data, {"grn": grn})
    assert selection.test.tolist() == list(range(len(exam)))
    assert "may hold training frames" in selection.split and "altered copies" in selection.caveats[0]


def test_a_test_set_is_not_called_clean_if_it_has_the_training_datas_name(grn, exam):
    model = replace(grn.model_, origin=replace(grn.model_.origin, data="set.pkl"))
    selection = select_test_frames(replace(exam, name="set.npz"), {"grn": model})
    assert "may hold training frames" in selection.split and "same name" in selection.caveats[0]
    assert not select_test_frames(replace(exam, name="other.npz"), {"grn": model}).caveats
