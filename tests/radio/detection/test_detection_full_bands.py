"""Full bands, weak signals and heavy traffic: nothing is lost, and the count does not hang on the framing."""

import numpy as np
import pytest
from scipy import signal

import rfgrn
from rfgrn.radio.detection import Search, find_signals

N = 1 << 18


def spans(boxes):
    return np.array([(box.start, box.stop) for box in boxes])


@pytest.mark.parametrize(("size", "used"), [(8192, 0.83), (2048, 0.75), (512, 0.6)])
def test_a_steady_centred_multiplex_is_one_signal(scene, size, used):
    made = scene(2 * N)
    (box,) = find_signals(made.add(made.ofdm(2 * N, size, used), snr_db=19, width=used).samples)
    assert (box.offset, box.bandwidth) == pytest.approx((0, used), abs=0.03)
    assert box.duration > 1.95 * N


@pytest.mark.parametrize(("count", "rate"), [(6, 0.1), (100, 0.007)])
def test_channels_that_fill_the_band_get_a_box_each_and_no_snr_that_is_too_low(scene, count, rate):
    made, channels = scene(N), (np.arange(count) - (count - 1) / 2) * 1.4 * rate
    for offset in channels:
        made.add(made.qpsk(N, rate), offset=offset, snr_db=20, width=rate)
    boxes = find_signals(made.samples)
    assert sorted(box.offset for box in boxes) == pytest.approx(channels, abs=rate / 8)
    for box in boxes:
        error_db = box.snr_db - 20 - 10 * np.log10(rate / box.bandwidth)
        assert error_db < 2 and (error_db > -2.5 or box.snr_is_lower_bound)


@pytest.mark.parametrize("snr_db", [-6, -3, 0])
def test_a_long_signal_is_found_under_the_noise(scene, snr_db):
    made = scene(2 * N)
    made.add(made.qpsk(350_000, 0.04), start=80_000, offset=-0.2, snr_db=snr_db, width=0.04)
    (box,) = find_signals(made.samples)
    assert (box.start, box.stop) == pytest.approx((80_000, 430_000), abs=20_000)
    assert box.offset == pytest.approx(-0.2, abs=0.005)


def test_a_sensor_that_is_heard_100_times_gives_100_boxes(scene):
    made = scene(1 << 22)
    starts = np.cumsum(made.rng.integers(20_000, 55_000, 100))
    for start in starts:
        made.add(made.fsk(6500, 25, [-0.06, 0.06]), start=start, offset=-0.06, snr_db=25, width=0.2)
    np.testing.assert_allclose(spans(find_signals(made.samples)), np.add.outer(starts, [0, 6500]), atol=60)


def test_dense_messages_as_wide_as_the_capture_get_a_box_each(scene):
    made = scene(N)
    starts = 2000 * np.arange(130) + made.rng.integers(100, 1500, 130)
    for start in starts:
        bits = made.rng.integers(2, size=120)
        made.add(np.column_stack([bits, 1 - bits]).ravel(), start=start, snr_db=made.rng.uniform(15, 25))
    np.testing.assert_allclose(spans(find_signals(made.samples)), np.add.outer(starts, [0, 240]), atol=12)


CHANGES = {
    "trimmed": lambda iq: iq[7:-5],
    "shifted": lambda iq: iq * np.exp(0.08j * np.arange(len(iq))),
    "doubled": lambda iq: np.tile(iq, 2),
    "resampled": lambda iq: signal.resample_poly(iq, 2, 1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_harmless_change_keeps_the_count(scene, change):
    made = scene(N // 2)
    for start in range(3000, 120_000, 12_000):
        made.add(made.fsk(6000, 40, [-0.03, -0.01, 0.01, 0.03]), start=start, snr_db=30, width=0.08)
    boxes = find_signals(CHANGES[change](made.iq).astype(np.complex64))
    assert len(boxes) == (20 if change == "doubled" else 10)


def test_static_crashes_are_told_in_a_note_and_get_no_rows(scene):
    made = scene(N)
    for start in made.rng.integers(N - 3000, size=25):
        made.add(made.noise(3000) * np.exp(-np.arange(3000) / 600), start=start, snr_db=22)
    result = rfgrn.score_capture(made.samples)
    assert not result.signals and any("static" in note for note in result.notes)


def test_a_thousand_hops_get_a_box_each_beside_a_steady_signal(scene):
    made, count = scene(2_500_000), 1000
    made.add(made.qpsk(2_500_000, 0.02), offset=0.42, width=0.02)
    for hop in range(count):
        sent = made.fsk(2000, 40, [-1 / 160, 1 / 160])
        made.add(sent, start=2500 * hop, offset=(hop * 7 % 20 - 10.3) * 0.035, snr_db=24, width=0.035)
    durations = sorted(box.duration for box in find_signals(made.samples))
    assert durations[-1] == 2_500_000
    assert sum(abs(duration - 2000) < 200 for duration in durations) > 0.95 * count


@pytest.mark.parametrize("length", [1024, 8192, 65_536])
def test_steps_of_the_gain_give_no_box(scene, length):
    for seed in range(12):
        made = scene(length, seed)
        edges = np.sort(made.rng.integers(length, size=3))
        made.iq *= np.repeat(10 ** made.rng.uniform(0, 1, 4), np.diff([0, *edges, length]))
        assert find_signals(made.samples) == []


@pytest.mark.parametrize("width", [0.01, 0.1])
@pytest.mark.parametrize("snr_db", [-6, -3, 0])
def test_a_weak_steady_signal_gets_a_row_or_a_note(scene, width, snr_db):
    made = scene(1 << 19)
    made.add(made.qpsk(1 << 19, width), offset=0.2, snr_db=snr_db, width=width)
    (found,) = Search().scan(made.samples)
    places = [box.offset for box in found.boxes] + [box.offset for _, box in found.set_aside]
    assert places and places == pytest.approx([0.2] * len(places), abs=width / 2)


def test_a_steady_carrier_and_the_packets_over_it_are_all_kept(scene):
    made = scene(N).add(np.ones(N), offset=0.1, snr_db=30, width=0.02)
    for start in range(500, N - 1000, 2000):
        made.add(made.qpsk(240, 0.6), start=start, snr_db=15)
    boxes = find_signals(made.samples)
    assert [box.offset for box in boxes if box.duration > N / 2] == pytest.approx([0.1], abs=1e-3)
    assert sum(box.duration < 400 for box in boxes) > 0.85 * N / 2000
