"""The receiver's own lines, and the transmitters that look like them."""

import numpy as np
import pytest

from rfgrn.radio.detection import find_signals

N = 300_000
TIME = np.arange(N)


def tone(cycles):
    return np.cos(2 * np.pi * cycles * TIME)


@pytest.mark.parametrize(
    "flaw", [np.linspace(0, 3, N), 1 + 2 * tone(5e-5), 2 * tone(2e-4)], ids=["drift", "offset and hum", "hum"]
)
def test_a_burst_is_all_that_is_found_beside_a_restless_offset(scene, flaw):
    made = scene(N)
    made.add(made.qpsk(20_000, 0.05), start=100_000, offset=0.2, width=0.05).iq += flaw
    (box,) = find_signals(made.samples)
    assert box.offset == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize("offset", [0, 5e-4])
@pytest.mark.parametrize(
    ("sent", "width"),
    [
        (1 + 0.8 * tone(1e-3), 0.002),
        (np.exp(0.7j * tone(1e-3)), 0.002),
        (np.exp(3j * tone(1e-3)), 0.008),
        (np.exp(75j * tone(1e-3)), 0.152),
    ],
    ids=["AM", "weak FM", "narrow FM", "wide FM"],
)
def test_a_signal_generator_at_the_centre_is_found(scene, sent, width, offset):
    (box,) = find_signals(scene(N).add(sent, offset=offset, snr_db=28, width=max(width, 0.01)).samples)
    assert (box.start, box.stop) == (0, N)
    assert box.offset == pytest.approx(offset, abs=width / 4)


def test_a_keyed_burst_on_the_spike_keeps_its_own_span(scene):
    made = scene(N)
    sent = made.pwm(250, 100)
    made.add(sent, start=60_000, snr_db=25, width=0.03).iq += 1
    (box,) = find_signals(made.samples)
    assert (box.start, box.stop) == pytest.approx((60_000, 60_000 + len(sent)), abs=500)


def test_slow_steady_data_is_no_spur(scene):
    made = scene(1 << 20)
    (box,) = find_signals(made.add(made.qpsk(1 << 20, 2e-4), offset=0.1, snr_db=25, width=2e-4).samples)
    assert box.offset == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize(
    ("length", "offset"), [(4000, 0.11), (8000, -0.3), (12_000, 0.23), (24_000, 0.4), (200_000, 0.0015)]
)
def test_a_strong_steady_tone_gets_a_row(scene, length, offset):
    for seed in range(3):
        (box,) = find_signals(scene(length, seed).add(np.ones(length), offset=offset).samples)
        assert box.offset == pytest.approx(offset, abs=2 / length + 1e-4)


@pytest.mark.parametrize(("width", "period"), [(2, 5000), (4, 2000), (4, 10_000), (20, 10_000)])
def test_strong_brief_pulses_at_a_steady_rate_are_one_signal(scene, width, period):
    sent = np.arange(200_000 + width) % period < width
    (box,) = find_signals(scene(N).add(sent, start=5000, offset=0.1, snr_db=44).samples)
    assert (box.start, box.stop) == pytest.approx((5000, 5000 + len(sent)), abs=60)
    assert box.offset == pytest.approx(0.1, abs=0.2 / width) and box.snr_db > 30
