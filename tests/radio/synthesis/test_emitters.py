import numpy as np
import pytest
from scipy import signal

from rfgrn.data.randomised import randomised_dataset
from rfgrn.radio.names import canonical_name, family
from rfgrn.radio.synthesis import line_codes, pulses
from rfgrn.radio.synthesis.constellations import psk
from rfgrn.radio.synthesis.emitters import CATCH_ALLS, EMITTERS, draw_emitter
from rfgrn.radio.synthesis.impairments import receive
from rfgrn.radio.synthesis.modulators import Rotating


def emitted(name, count=15):
    rng = np.random.default_rng(0)
    return [EMITTERS[name](rng, 8192, 1 / 6) for _ in range(count)]


@pytest.mark.parametrize("name", EMITTERS | CATCH_ALLS)
def test_frames_are_finite_at_unit_power_and_repeat_with_their_seed(name):
    def frame_of(seed):
        rng = np.random.default_rng(seed)
        return receive(rng, draw_emitter(rng, name), 4096)[0]

    for seed in range(8):
        frame = frame_of(seed)
        assert frame.dtype == np.complex64
        assert 64 <= len(frame) <= 4096
        assert np.mean(np.abs(frame) ** 2) == pytest.approx(1, rel=1e-3)
    assert np.array_equal(frame, frame_of(seed))


@pytest.mark.parametrize(
    "name", ["QPSK", "QAM64", "APSK32", "CPFSK", "GFSK", "4FSK", "OFDM", "AM-SSB", "MFSK", "pi/2-BPSK"]
)
def test_an_emitter_fills_about_the_band_that_it_is_given(name):
    widths = []
    for iq in emitted(name):
        power = np.fft.fftshift(
            signal.periodogram(iq, window="hann", return_onesided=False, detrend=False)[1]
        )
        low, high = np.searchsorted(power.cumsum() / power.sum(), [0.005, 0.995])
        widths.append((high - low) / len(iq) * 6)
    assert np.median(widths) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("name", ["CPFSK", "GFSK", "4FSK", "NBFM", "WBFM", "carrier", "MFSK", "AFSK"])
def test_angle_modulations_have_a_constant_envelope(name):
    assert np.abs(emitted(name)) == pytest.approx(1, abs=1e-4)


def test_held_levels_keep_their_area_and_their_values():
    levels = np.random.default_rng(0).integers(0, 4, 200)
    held = pulses.held(levels, 1000, 0.1)
    assert held[1::10] == pytest.approx(levels[:100])
    assert held.sum() / 10 == pytest.approx(levels[:100].sum() + 0.4 * (levels[100] - levels[0]))


def test_rectangular_pulses_hold_each_frames_own_symbols():
    symbols = np.random.default_rng(0).standard_normal((3, 40), np.float32).view(np.complex64)
    times = np.tile(np.arange(100) / 10, (3, 1))
    levels = pulses.Rectangular().train(symbols, times)
    assert levels[:, ::10] == pytest.approx(symbols[:, :10])
    assert levels[:, 5::10] == pytest.approx((symbols[:, :10] + symbols[:, 1:11]) / 2, abs=1e-6)


def test_manchester_changes_in_every_bit():
    chips = line_codes.manchester(np.random.default_rng(0), 1000)
    assert (chips[::2] != chips[1::2]).all()


def test_the_set_has_every_class_under_its_own_spelling_and_with_a_family():
    data = randomised_dataset(2)
    assert data.tuned
    assert data.x[:].shape == (len(data), 2, 4096)
    assert set(data.labels) == {canonical_name(name.lower()) for name in EMITTERS} | set(CATCH_ALLS)
    assert "unknown" not in map(family, EMITTERS)
    assert all(family(name) == name for name in CATCH_ALLS)


def test_finished_classes_of_the_set_are_resumed(tmp_path):
    first = randomised_dataset(2, checkpoint_dir=tmp_path)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert np.array_equal(randomised_dataset(2, checkpoint_dir=tmp_path).x[:], first.x[:])
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}


def test_half_pi_bpsk_turns_by_a_right_angle_with_each_symbol():
    symbols = np.random.default_rng(0).choice([-1, 1], (1, 40)).astype(np.complex64)
    sent = Rotating(psk(2)).waveform(symbols, np.arange(30.0)[None], pulses.Rectangular())[0]
    assert np.abs(np.angle(sent[1:] / sent[:-1])) == pytest.approx(np.pi / 2, abs=1e-4)


def test_a_suppressed_carrier_is_real_and_has_no_mean():
    for iq in emitted("AM-DSB-SC"):
        assert not iq.imag.any()
        assert abs(iq.mean()) < 0.1 * iq.std()


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "4ask": "ook-ask", "PAM4": "ook-ask", "gmsk": "fsk", "4-FSK": "fsk", "π/4 DQPSK": "psk",
        "OQPSK": "psk", "16APSK": "qam", "4QAM": "psk", "am_ssb": "am", "NBFM": "fm", "Chirp": "chirp",
        "my remote": "unknown", "afsk": "fm", "8-VSB": "am", "DSSS": "psk", "Noise": "noise", "8FSK": "fsk",
    }.items(),
)  # fmt: skip
def test_families(name, expected):
    assert family(name) == expected
