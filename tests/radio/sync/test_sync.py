import numpy as np
import pytest
import torch

from rfgrn.data.dataset import as_frames
from rfgrn.radio.dsp import complex_normal
from rfgrn.radio.link import Link
from rfgrn.radio.sync import timing
from rfgrn.radio.sync.baseband import to_baseband
from rfgrn.radio.sync.symbols import equalise, grid_fit, recover_carrier, refit_to_grids
from rfgrn.radio.sync.timing import linear_timing_signals, recover_timing
from rfgrn.radio.synthesis.modulators import MODULATIONS
from rfgrn.radio.synthesis.pulses import root_raised_cosine
from rfgrn.radio.tuning import passband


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


@pytest.mark.parametrize("samples_per_symbol", [3.3, 9.1])
@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("QAM16", timing.linear_rate),
        ("BPSK", timing.linear_rate),
        ("OQPSK", timing.staggered_rate),
        ("CPFSK", timing.frequency_rate),
        ("GMSK", timing.frequency_rate),
        ("OOK", timing.amplitude_rate),
    ],
)
def test_the_symbol_rate_is_the_true_one(name, measure, samples_per_symbol):
    assert measure(received(name, 25, samples_per_symbol)) == pytest.approx(1 / samples_per_symbol, rel=2e-3)


@pytest.mark.parametrize(("n_frames", "length"), [(1, 4096), (1, 500), (6, 4096)])
def test_noise_has_no_symbol_rate(n_frames, length):
    rng, found = np.random.default_rng(0), []
    for _ in range(15):
        iq = np.fft.ifft(complex_normal(rng, (n_frames, 4096)) * passband(4096, 0.53), norm="ortho")
        iq[:, length:] = 0
        baseband = to_baseband(torch.tensor(as_frames(iq)))
        measures = ("linear_rate", "frequency_rate", "amplitude_rate", "staggered_rate")
        found += [getattr(timing, measure)(baseband) for measure in measures]
    assert sum(rate is not None for rate in found) <= 1
