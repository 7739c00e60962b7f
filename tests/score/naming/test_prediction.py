import pytest

from rfgrn.score.naming.prediction import prediction_from


def test_a_sure_class_is_named():
    prediction = prediction_from({"QPSK": 0.9, "8PSK": 0.06, "OOK": 0.04})
    assert (prediction.label, prediction.family, prediction.confidence) == ("QPSK", "psk", 0.9)
    assert prediction.runners_up == (("8PSK", 0.06), ("OOK", 0.04))


def test_the_family_is_named_when_only_it_is_sure():
    prediction = prediction_from({"QAM64": 0.5, "QAM256": 0.45, "OFDM": 0.05})
    assert (prediction.label, prediction.family) == ("qam", "qam")
    assert prediction.confidence == pytest.approx(0.95)


def test_doubt_between_families_shows_in_the_confidence():
    prediction = prediction_from({"QAM64": 0.5, "OFDM": 0.45, "QAM256": 0.05})
    assert (prediction.label, prediction.confidence) == ("QAM64", 0.5)


def test_classes_with_names_of_their_own_form_no_family():
    prediction = prediction_from({"garage": 0.5, "doorbell": 0.5})
    assert (prediction.label, prediction.family, prediction.confidence) == ("garage", "unknown", 0.5)


def test_an_out_of_distribution_signal_is_unknown_and_keeps_its_nearest_classes():
    prediction = prediction_from({"QPSK": 0.99, "OOK": 0.01}, is_unknown=True)
    assert (prediction.label, prediction.family, prediction.confidence) == ("unknown", "unknown", 0)
    assert prediction.runners_up[0] == ("QPSK", 0.99)


def test_a_signal_unlike_its_class_gets_only_its_family():
    prediction = prediction_from({"QPSK": 0.9, "8PSK": 0.05, "OOK": 0.05}, is_unlike=True)
    assert (prediction.label, prediction.confidence) == ("psk", pytest.approx(0.95))


def test_catch_alls_give_the_family_or_unknown():
    prediction = prediction_from({"qam": 0.7, "QAM256": 0.2, "unknown": 0.1})
    assert (prediction.label, prediction.confidence) == ("qam", pytest.approx(0.9))
    assert prediction.runners_up == (("QAM256", 0.2),)
    prediction = prediction_from({"unknown": 0.7, "QPSK": 0.3})
    assert (prediction.label, prediction.family, prediction.confidence) == ("unknown", "unknown", 0)
