"""Boxes lie where the signals were put, one for each transmission."""

import numpy as np
import pytest

from rfgrn.radio.detection import find_signals, measure_box

N = 1 << 16


def only(samples):
    boxes = find_signals(samples)
    assert len(boxes) == 1, boxes
    return boxes[0]


def apart(first, second):
    return abs((first - second + 0.5) % 1 - 0.5)


@pytest.mark.parametrize("snr_db", [5, 20, 60])
@pytest.mark.parametrize(("start", "length"), [(0, N), (9000, 30_000)])
@pytest.mark.parametrize(("rate", "offset"), [(0.02, -0.31), (0.1, 0.49), (0.5, 0)])
def test_a_shaped_signal_gets_its_span_band_and_snr(scene, snr_db, start, length, rate, offset):
    made = scene(N)
    box = only(
        made.add(made.qpsk(length, rate), start=start, offset=offset, snr_db=snr_db, width=rate).samples
    )
    assert max(abs(box.start - start), abs(box.stop - start - length)) < 10 / rate
    assert apart(box.offset, offset) < rate / 20
    assert rate < box.bandwidth < 1.3 * rate
    assert box.snr_db == pytest.approx(snr_db + 10 * np.log10(rate / box.bandwidth), abs=1.5)


@pytest.mark.parametrize("length", [200, 4096, 1 << 20])
def test_a_burst_of_100_samples_is_timed_to_a_few(scene, length):
    made, start = scene(length), length // 3
    box = only(made.add(made.qpsk(100, 0.25), start=start, offset=0.1, width=0.25).samples)
    assert (box.start, box.stop) == pytest.approx((start, start + 100), abs=12)


@pytest.mark.parametrize("snr_db", [15, 35])
def test_packets_far_shorter_than_a_waterfall_row_keep_their_own_boxes(scene, snr_db):
    made, starts = scene(1 << 21), [100_000, 409_777, 737_554, 1_083_331, 1_447_108]
    for start in starts:
        made.add(
            made.qpsk(200, 0.5), start=start, offset=made.rng.uniform(-0.15, 0.15), snr_db=snr_db, width=0.5
        )
    spans = [(box.start, box.stop) for box in find_signals(made.samples)]
    np.testing.assert_allclose(spans, np.add.outer(starts, [0, 200]), atol=8)


WHOLE = {
    "far tones": (lambda made: made.fsk(40_000, 200, [-0.2, 0.2]), 0.4, 0.55),
    "slow tones": (lambda made: made.fsk(50_000, 1000, [-0.1, 0.1]), 0.2, 0.3),
    "four tones": (lambda made: made.fsk(30_000, 100, [-0.15, -0.05, 0.05, 0.15]), 0.3, 0.4),
    "pulse widths": (lambda made: made.pwm(40, 300), 2 / 300, 12 / 300),
    "radar": (lambda made: 10 * (np.arange(48_040) % 4000 < 40), 1.5 / 40, 12 / 40),
    "slow sweeps": (lambda made: made.chirp(49_152, 8192, 0.25), 0.23, 0.28),
    "AM speech": (lambda made: 3 + 0.6 * made.voice(50_000, 0.06).real, 0.1, 0.13),
    "AM by a tone": (lambda made: 1 + 0.5 * np.cos(0.2 * np.arange(50_000)), 0.06, 0.07),
    "FM by a tone": (lambda made: np.exp(3j * np.cos(0.1 * np.arange(50_000))), 0.12, 0.17),
}


SIDE_LOBE = pytest.mark.xfail(reason="a side lobe of the square pulses gets a box too")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[SIDE_LOBE] * (name == "radar")) for name in WHOLE]
)
def test_the_parts_of_a_transmission_make_one_box(scene, name):
    make, narrowest, widest = WHOLE[name]
    made = scene(N)
    sent = make(made)
    box = only(made.add(sent, start=8000, offset=0.1, snr_db=10).samples)
    assert (box.start, box.stop) == pytest.approx((8000, 8000 + len(sent)), abs=300)
    assert narrowest < box.bandwidth < widest
    assert apart(box.offset, 0.1) < box.bandwidth / 5


def test_syllables_make_one_box(scene):
    made = scene(1 << 18)
    box = only(made.add(made.voice(200_000, 0.06), start=30_000, offset=0.1, width=0.06).samples)
    assert (box.start, box.stop) == pytest.approx((30_000, 230_000), abs=3000)
    assert (box.offset, box.bandwidth) == pytest.approx((0.133, 0.054), abs=0.004)


def test_packets_and_repeated_messages_stay_apart(scene):
    made = scene(N)
    for start in range(1000, 60_000, 3000):
        made.add(made.qpsk(2000, 0.2), start=start, offset=0.2, width=0.2)
    for start in (2000, 45_000):
        made.add(made.pwm(40, 80), start=start, offset=-0.2, snr_db=10)
    boxes = find_signals(made.samples)
    assert [box.start for box in boxes if box.offset > 0] == pytest.approx(range(1000, 60_000, 3000), abs=20)
    assert [box.start for box in boxes if box.offset < 0] == pytest.approx([2000, 45_000], abs=50)


@pytest.mark.parametrize(("start", "length"), [(0, N), (9000, 30_000)])
@pytest.mark.parametrize(
    "channels",
    [{0.1: 20, 0.175: 20}, {-0.2: 15, 0.2: 45}, {0.1: 15, 0.2: 35, 0.3: 15}],
    ids=["neighbours", "mirrored, 30 dB apart", "flanking"],
)
def test_simultaneous_transmitters_are_all_found(scene, start, length, channels):
    made = scene(N)
    for offset, snr_db in channels.items():
        made.add(made.qpsk(length, 0.05), start=start, offset=offset, snr_db=snr_db, width=0.05)
    assert sorted(box.offset for box in find_signals(made.samples)) == pytest.approx(
        list(channels), abs=0.003
    )


def test_a_wide_burst_across_a_steady_signal_is_its_own(scene):
    made = scene(2 * N)
    made.add(made.qpsk(2 * N, 0.01), offset=0.1, width=0.01, snr_db=30)
    made.add(made.qpsk(9000, 0.4), start=9000, width=0.4, snr_db=15)
    steady, burst = find_signals(made.samples)
    assert (steady.stop, burst.start, burst.stop) == pytest.approx((2 * N, 9000, 18_000), abs=20)
    assert (steady.bandwidth, burst.bandwidth) == pytest.approx((0.0117, 0.467), rel=0.1)


FILLING = {
    "QPSK": (lambda made: made.qpsk(N, 0.8, 0.25), 0.88),
    "OFDM": (lambda made: made.ofdm(N, 256, 1), 0.99),
    "brief OFDM": (lambda made: made.ofdm(9600, 128, 0.56) + 0.1 * made.noise(9600), 0.56),
    "chirp": (lambda made: made.chirp(N, 512, 0.9), 0.9),
    "8-bit FSK": (lambda made: np.round(100 * made.fsk(N, 4, [-0.07, 0.07])), 0.29),
}


@pytest.mark.parametrize("name", FILLING)
def test_a_signal_that_hides_the_noise_is_found(scene, name):
    make, width = FILLING[name]
    samples = make(scene(N)).astype(np.complex64)
    box = only(samples)
    assert (box.start, box.stop) == (0, len(samples))
    assert (box.offset, box.bandwidth) == pytest.approx((0, width), abs=0.04)


def test_bursts_between_exact_zeros_have_a_finite_snr(scene):
    sent = scene(N).qpsk(5000, 0.125)
    boxes = find_signals(np.concatenate([0 * sent, sent, 0 * sent, sent, 0 * sent]).astype(np.complex64))
    assert [box.start for box in boxes] == pytest.approx([5000, 15_000], abs=16)
    assert all(40 < box.snr_db <= 80 for box in boxes)


def test_a_carrier_lasts_100_cycles_and_ranks_under_a_stronger_wide_signal(scene):
    made = scene(N)
    made.add(np.ones(N), offset=0.3, snr_db=-3).add(made.qpsk(N, 0.1), offset=-0.1, snr_db=20, width=0.1)
    wide, carrier = find_signals(made.samples)
    assert carrier.bandwidth * N == pytest.approx(100)
    assert carrier.snr_db < wide.snr_db


@pytest.fixture(scope="module")
def busy(scene):
    made = scene(N, seed=3)
    made.add(made.qpsk(N, 0.03), offset=0.3, width=0.03).add(made.pwm(40, 100), start=5000, snr_db=5)
    return made.add(made.fsk(20_000, 50, [-0.04, 0.04]), start=30_000, offset=-0.25, snr_db=10).samples


def as_rows(boxes, sign=1):
    return np.array(
        sorted((box.start, box.stop, sign * box.offset, box.bandwidth, box.snr_db) for box in boxes)
    )


def assert_alike(rows, expected):
    """The networks are not exactly symmetric, so the same signals may measure a little differently."""
    assert (abs(rows - expected) < (60, 60, 0.001, 0.003, 1)).all()


@pytest.mark.parametrize("gain", [1e-30, 1e30])
def test_gain_changes_nothing(busy, gain):
    expected = as_rows(find_signals(busy))
    assert len(expected) == 3
    np.testing.assert_allclose(as_rows(find_signals(busy * np.float32(gain))), expected, atol=1e-4)


def test_swapping_i_and_q_mirrors_the_boxes(busy):
    mirrored = as_rows(find_signals(1j * busy.conj()), sign=-1)
    assert_alike(mirrored, as_rows(find_signals(busy)))


def test_values_that_are_not_finite_count_as_zero(busy):
    spoilt = busy.copy()
    spoilt[[60_000, 61_000]] = np.nan, np.inf
    assert_alike(as_rows(find_signals(spoilt)), as_rows(find_signals(busy)))


@pytest.mark.parametrize("marked", [False, True])
def test_a_marked_span_is_measured_as_a_found_one(busy, marked):
    for found in find_signals(busy)[
        0 if marked else 2 :
    ]:  # unmarked, only the last is the strongest in its span
        band = (found.offset - found.bandwidth, found.offset + found.bandwidth) if marked else None
        box = measure_box(busy, found.start, found.stop, band)
        assert (box.start, box.stop) == (found.start, found.stop)
        assert box.offset == pytest.approx(found.offset, abs=found.bandwidth / 10)
        assert box.bandwidth == pytest.approx(found.bandwidth, rel=0.2)
        assert box.snr_db == pytest.approx(found.snr_db, abs=2.5)


@pytest.mark.parametrize(("start", "stop"), [(0, 1), (100, 200), (1000, 9000), (9990, 20_000)])
@pytest.mark.parametrize("gain", [0, 1])
def test_a_marked_span_with_nothing_in_it_keeps_its_band(scene, start, stop, gain):
    box = measure_box(gain * scene(10_000).samples, start, stop, (-0.2, 0.4))
    assert (box.start, box.stop) == (start, stop)
    assert box.offset == pytest.approx(0.1)
    assert box.bandwidth >= 0.599
