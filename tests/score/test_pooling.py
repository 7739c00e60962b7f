import pytest

from rfgrn.score.pooling import verdict


def test_a_sure_class_is_named():
    naming = verdict({"QPSK": 0.9, "8PSK": 0.06, "OOK": 0.04})
    assert (naming.label, naming.family, naming.confidence) == ("QPSK", "psk", 0.9)
    assert naming.runners_up == (("8PSK", 0.06), ("OOK", 0.04))


def test_the_family_is_named_when_only_it_is_sure():
    naming = verdict({"QAM64": 0.5, "QAM256": 0.45, "OFDM": 0.05})
    assert (naming.label, naming.family) == ("qam", "qam")
    assert naming.confidence == pytest.approx(0.95)


def test_doubt_between_families_shows_in_the_confidence():
    naming = verdict({"QAM64": 0.5, "OFDM": 0.45, "QAM256": 0.05})
    assert (naming.label, naming.confidence) == ("QAM64", 0.5)


def test_classes_with_names_of_their_own_form_no_family():
    naming = verdict({"garage": 0.5, "doorbell": 0.5})
    assert (naming.label, naming.family, naming.confidence) == ("garage", "unknown", 0.5)


def test_a_strange_signal_is_unknown_and_keeps_its_nearest_classes():
    naming = verdict({"QPSK": 0.99, "OOK": 0.01}, strange=True)
    assert (naming.label, naming.family, naming.confidence) == ("unknown", "unknown", 0)
    assert naming.runners_up[0] == ("QPSK", 0.99)
