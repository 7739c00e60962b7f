import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfgrn.radio.synthesis.pulses import HALF_SPAN, raised_cosine, root_raised_cosine


def closed_form_rrc(t, beta):
    top = np.sin(np.pi * t * (1 - beta)) + 4 * beta * t * np.cos(np.pi * t * (1 + beta))
    return top / (np.pi * t * (1 - (4 * beta * t) ** 2))


@given(seed=st.integers(0, 2**32))
def test_a_train_at_any_instants_is_the_direct_sum_of_closed_form_pulses(seed):
    rng = np.random.default_rng(seed)
    symbols = np.exp(2j * np.pi * rng.random((3, 40))).astype(np.complex64)
    times = rng.uniform(HALF_SPAN - 1, 40 - HALF_SPAN, (3, 200))
    lag = times[..., None] - np.arange(40)
    expected = (symbols[:, None] * closed_form_rrc(lag, 0.35) * (np.abs(lag) < HALF_SPAN)).sum(-1)
    error = root_raised_cosine(0.35).train(symbols, times) - expected
    assert 10 * np.log10(np.mean(np.abs(error) ** 2)) < -60


@pytest.mark.parametrize("roll_off", [0.2, 0.25, 0.35, 0.5, 1.0])
def test_two_root_raised_cosines_are_nyquist(roll_off):
    impulse = np.eye(1, 41, 20, dtype=np.float32)
    taps = root_raised_cosine(roll_off).train(impulse, np.arange(10, 30.01, 1 / 8)[None])[0]
    at_symbols = np.convolve(taps, taps)[::8] / 8
    np.testing.assert_allclose(at_symbols, impulse[0], atol=0.01)


def test_a_raised_cosine_train_passes_through_its_symbols():
    symbols = np.random.default_rng(0).choice(np.float32([-1, 1]), (2, 100))
    instants = np.arange(HALF_SPAN, 100 - HALF_SPAN)
    train = raised_cosine(0.35).train(symbols, np.tile(instants, (2, 1)).astype(float))
    np.testing.assert_allclose(train, symbols[:, instants], atol=5e-3)
