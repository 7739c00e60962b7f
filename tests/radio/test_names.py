import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfgrn.radio.names import CLASSES_2016, CLASSES_2018, canonical_name, match_class


@pytest.mark.parametrize(
    ("spellings", "name"),
    [
        (["16QAM", "qam16", "QAM-16", "16 qam", "qam_16"], "QAM16"),
        (["4PAM", "pam4"], "PAM4"),
        (["32APSK"], "APSK32"),
        (["16PSK", "psk16"], "16PSK"),
        (["am_dsb", "AMDSB"], "AM-DSB"),
        (["qpsk", "PSK4"], "QPSK"),
        (["4QAM"], "QAM4"),
        (["B-FM", "WFM", "wb-fm"], "WBFM"),
        (["DSB-AM", "AM\N{EN DASH}DSB"], "AM-DSB"),
        (["SSB-AM", "ssb"], "AM-SSB"),
        (["DSB-SC"], "AM-DSB-SC"),
        (["BFSK", "2-FSK"], "2FSK"),
    ],
)
def test_spellings_of_a_class_agree(spellings, name):
    assert {canonical_name(spelling) for spelling in spellings} == {name}


@pytest.mark.parametrize("name", ["my remote", "pi/4-DQPSK", "qam", "4qam4", "", "7", "é<b>"])
def test_unknown_names_are_unchanged(name):
    assert canonical_name(name) == name


@given(st.from_regex(r"[0-9]{0,3}[- _]?(qam|PSK|apsk|am|fsk|\w)[- _]?([0-9]{0,2}|ssb)", fullmatch=True))
def test_respelling_is_idempotent(name):
    assert canonical_name(canonical_name(name)) == canonical_name(name)


def test_public_class_lists_are_canonical_and_distinct():
    assert list(CLASSES_2016) == sorted({canonical_name(name) for name in CLASSES_2016})
    assert tuple(map(canonical_name, CLASSES_2018)) == CLASSES_2018
    assert (len(CLASSES_2016), len(set(CLASSES_2018))) == (11, 24)


@pytest.mark.parametrize(
    ("name", "candidates", "match"),
    [
        ("16QAM", ["qam16", "QPSK"], "qam16"),
        ("GMSK", ["GFSK", "GMSK"], "GMSK"),
        ("GMSK", CLASSES_2016, "GFSK"),
        ("AM-DSB-WC", CLASSES_2016, "AM-DSB"),
        ("AM-DSB-SC", CLASSES_2016, None),
        ("4ASK", CLASSES_2016, None),
        ("WBFM", CLASSES_2018, "FM"),
        ("AM-SSB", CLASSES_2018, "AM-SSB-SC"),
        ("AM-SSB", ["AM-USB", "AM-LSB"], None),
        ("AM-USB", ["AM-LSB"], None),
    ],
)
def test_a_class_matches_itself_first_and_then_a_sole_near_equivalent(name, candidates, match):
    assert match_class(name, candidates) == match


def test_real_4ask_is_unipolar_and_so_is_not_pam4(shared_data):
    with h5py.File(shared_data / "radioml/2018_parts/part1.h5") as file:
        assert CLASSES_2018[file["Y"][0].argmax()] == "4ASK"
        iq = file["X"][:] @ [1, 1j]
    carrier_share = np.abs(iq.mean(axis=1)) ** 2 / np.mean(np.abs(iq) ** 2, axis=1)
    assert carrier_share.mean() == pytest.approx(1.5**2 / 3.5, abs=0.06)  # levels 0, 1, 2, 3
