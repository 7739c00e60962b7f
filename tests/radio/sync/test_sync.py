import numpy as np
import pytest
import torch

from rfgrn.data.dataset import as_frames
from rfgrn.radio.link import Link
from rfgrn.radio.sync.baseband import to_baseband
from rfgrn.radio.sync.symbols import equalise, grid_fit, recover_carrier, refit_to_grids
from rfgrn.radio.sync.timing import linear_timing_signals, recover_timing
from rfgrn.radio.synthesis.modulators import MODULATIONS
from rfgrn.radio.synthesis.pulses import root_raised_cosine


def received(name, snr_db, samples_per_symbol=3.7, **channel):
    link = Link(
        pulse=root_raised_cosine(0.25),
        samples_per_symbol=samples_per_symbol,
        max_carrier_offset=0.01,
        **channel,
    )
    iq = link.receive(np.random.default_rng(0), MODULATIONS[name], snr_db=np.full(6, snr_db), length=4096)
    return to_baseband(torch.tensor(as_frames(iq)))


def symbols_of(baseband):
    return recover_carrier(equalise(baseband, recover_timing(linear_timing_signals(baseband)).rate))


def test_qpsk_symbols_come_within_a_decibel_of_the_matched_filter_bound():
    symbols = symbols_of(received("QPSK", 10))
    values = symbols.values[symbols.weights > 0].numpy()
    decided = (np.sign(values.real) + 1j * np.sign(values.imag)) / 2**0.5
    error_db = 10 * np.log10(np.mean(np.abs(values - decided) ** 2))
    assert -error_db == pytest.approx(10 + 10 * np.log10(3.7), abs=1)


@pytest.mark.parametrize(("name", "side", "other"), [("QAM64", 8, 16), ("QAM256", 16, 8)])
def test_dense_qam_is_put_on_its_own_grid_through_echoes(name, side, other):
    symbols = symbols_of(received(name, 30, path_delays=(0, 0.4, 0.8), path_amplitudes=(1, 0.8, 0.3)))
    own, wrong = (
        grid_fit(refit_to_grids(symbols, (side, other)), symbols.weights, (side, other)).median(0).values
    )
    assert own > 0.6
    assert wrong < 0.2
