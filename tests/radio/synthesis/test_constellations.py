import re

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from rfgrn.radio.synthesis.modulators import MODULATIONS, Linear

ORDERS = {"OOK": 2, "BPSK": 2, "QPSK": 4, "OQPSK": 4}


def smallest_distance(points):
    return pdist(np.c_[points.real, points.imag]).min()


@pytest.mark.parametrize("name", [name for name, row in MODULATIONS.items() if isinstance(row, Linear)])
def test_alphabets_have_the_named_number_of_distinct_points_at_unit_power(name):
    points = MODULATIONS[name].points
    assert len(points) == (ORDERS.get(name) or int(re.search(r"\d+", name)[0]))
    assert smallest_distance(points) > 0.1
    assert np.mean(np.abs(points) ** 2) == pytest.approx(1)


@pytest.mark.parametrize(("name", "energy"), [("QAM32", 20), ("QAM128", 82)])
def test_cross_qam_has_the_textbook_energy_on_the_odd_grid(name, energy):
    assert (2 / smallest_distance(MODULATIONS[name].points)) ** 2 == pytest.approx(energy, rel=1e-5)


@pytest.mark.parametrize("name", ["OOK", "4ASK", "8ASK"])
def test_ask_is_unipolar(name):
    assert MODULATIONS[name].points.real.min() == 0
