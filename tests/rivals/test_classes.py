import numpy as np
import pytest

from rfgrn import InputError
from rfgrn.rivals.classes import class_names

NAMES = ["QPSK", "8PSK", "AM-DSB"]


@pytest.mark.parametrize(
    "text",
    [
        *(separator.join(NAMES) for separator in (",", ", ", "\n", "\r\n", ",\n", "; ", "\t", " ", " | ")),
        "QPSK,8PSK,AM-DSB,",
        "[QPSK, 8PSK, AM-DSB]",
        "[QPSK 8PSK AM-DSB]",
        "\ufeffclasses = ['QPSK',\n '8PSK',  # it's the second\n 'AM-DSB']",
        "'QPSK', '8PSK', 'AM-DSB'",
        "\u201cQPSK\u201d, \u201c8PSK\u201d, \u201cAM-DSB\u201d",
        str(np.array(NAMES)),
        repr(np.array(NAMES)),
        str(np.array(NAMES, bytes)),
        str(list(np.array(NAMES))),
        str(dict.fromkeys(NAMES).keys()),
        'modulationTypes = categorical(["QPSK", "8PSK", ...\n  "AM-DSB"]);',
        "{'QPSK'; '8PSK'; 'AM-DSB'}",
        "classes:\n  - QPSK\n  - 8PSK\n  - AM-DSB",
        "1. QPSK\n2. 8PSK\n3. AM-DSB",
        "0: QPSK\n2: AM-DSB\n1: 8PSK",
        "names:\n  1: 8PSK  # the second\n  0: QPSK\n  2: 'AM-DSB'",
        "names: {1: 8PSK, 0: QPSK, 2: AM-DSB}",
        "2. 8PSK\n1. QPSK\n3. AM-DSB",
        *(f"1{sign}8PSK\n0{sign}QPSK\n2{sign}AM-DSB" for sign in (" ", ",", "\t", "=", " - ")),
        *(f"8PSK{sign}1\nQPSK{sign}0\nAM-DSB{sign}2" for sign in (" ", ",", ": ", "=", " = ")),
        "0:QPSK,1:8PSK,2:AM-DSB",
        "8PSK=1, QPSK=0, AM-DSB=2",
        "QPSK, 8PSK, and AM-DSB.",
        "QPSK, 8PSK and AM-DSB",
        "'QPSK', 8PSK, `AM-DSB`",
        "classes: QPSK, 8PSK, AM-DSB",
        "classes: list[str] = ['QPSK','8PSK','AM-DSB']",
        '{"2": "AM-DSB", "0": "QPSK", "1": "8PSK"}',
        "{'8PSK': 1, 'AM-DSB': 2, 'QPSK': 0}",
        "{np.str_('8PSK'): np.int64(1), np.str_('AM-DSB'): np.int64(2), np.str_('QPSK'): np.int64(0)}",
    ],
)
def test_a_list_is_read_however_it_is_pasted(text):
    assert list(class_names(text)) == NAMES


def test_names_keep_their_spaces_and_brackets():
    assert class_names("gate remote,FM (wide)") == ("gate remote", "FM (wide)")
    assert class_names("16 QAM, 8 PSK") == ("16 QAM", "8 PSK")


@pytest.mark.parametrize(
    "text",
    [
        "", "QPSK", "16QAM,QAM16", "{0: 'QPSK', 2: '8PSK'}", "{'QPSK': x, '8PSK': y}", "0 QPSK\n2 8PSK",
        "0: QPSK\n0: 8PSK", "0: QPSK\n8PSK", "QPSK, 8PSK]", "QPSK', 8PSK", "QPSK, 8PSK)", "QPSK, a=8PSK",
    ],
)  # fmt: skip
def test_a_list_without_a_clear_order_is_refused(text):
    with pytest.raises(InputError, match="two or more different"):
        class_names(text)


def test_an_array_that_is_printed_over_several_lines():
    assert list(class_names("[BPSK QPSK\n 8PSK]")) == ["BPSK", "QPSK", "8PSK"]
