"""What the receiver makes is not reported, and what it hides is."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfgrn.radio.detection import find_signals

N = 1 << 16
STEPS = [1, 3, 1.5, 6]
FLOORS = {
    "white": lambda iq, f: iq,
    "sloped": lambda iq, f: np.fft.ifft(np.fft.fft(iq) * 10 ** (f / 2)),
    "filtered": lambda iq, f: np.fft.ifft(np.fft.fft(iq) * ((np.abs(f) < 0.3) + 1e-3)),
    "spike and skirt": lambda iq, f: np.fft.ifft(np.fft.fft(iq) * np.sqrt(1 + 0.01 / (np.abs(f) + 1e-4))) + 5,
    "spur": lambda iq, f: iq + 0.25 * np.exp(2j * np.arange(len(iq))),
    "two steps": lambda iq, f: np.floor(iq.view(float)).view(complex) + (0.5 + 0.5j),
    "clipped": lambda iq, f: iq.view(float).clip(-1, 1).view(complex),
}


def received(name, iq):
    return FLOORS[name](iq, np.fft.fftfreq(len(iq))).astype(np.complex64)


@pytest.mark.parametrize("name", FLOORS)
def test_noise_alone_gives_nothing(scene, name):
    lengths = [0, 63, 64, 200, 1000, 1024, 5000, 20_000, 1 << 18]
    found = [find_signals(received(name, scene(length + 1, length).iq)[1:]) for length in lengths]
    assert found == [[]] * len(lengths)


@pytest.mark.parametrize("name", FLOORS)
@pytest.mark.parametrize(("start", "length"), [(0, N), (9000, 20_000)])
def test_a_weak_signal_is_found_over_any_floor(scene, name, start, length):
    made = scene(N)
    made.add(made.qpsk(length, 0.03), start=start, offset=0.15, snr_db=6, width=0.03)
    (box,) = find_signals(received(name, made.iq))
    assert (box.start, box.stop) == pytest.approx((start, start + length), abs=400)
    assert box.offset == pytest.approx(0.15, abs=0.003)


def test_gain_steps_are_floor(scene):
    made, gain = scene(N), np.repeat(STEPS, N // len(STEPS))
    assert find_signals((made.iq * gain).astype(np.complex64)) == []
    made.add(made.qpsk(10_000, 0.05), start=52_000, offset=0.2, snr_db=12, width=0.05)
    (box,) = find_signals((made.iq * gain).astype(np.complex64))
    assert (box.start, box.offset, box.snr_db) == pytest.approx((52_000, 0.2, 11.3), rel=0.1)


def test_static_is_not_a_signal(scene):
    made = scene(4 * N)
    made.iq[made.rng.integers(4 * N, size=150)] += 60
    assert find_signals(made.samples) == []


def test_mains_hum_is_not_a_signal(scene):
    time = np.arange(4 * N)
    hum = sum(np.cos(2 * np.pi * k * time / 800) / k**2 for k in range(1, 6))
    assert find_signals(scene(4 * N).add(hum, snr_db=10).samples) == []


@pytest.mark.parametrize(
    "kind", ["keyed", "narrow", pytest.param("AM", marks=pytest.mark.xfail(reason="its pauses split it"))]
)
def test_a_signal_at_exactly_zero_is_not_the_spike(scene, kind):
    made = scene(N)
    sent = {
        "keyed": lambda: made.pwm(500, 32),
        "AM": lambda: 1 + 0.2 * made.voice(N, 0.06).real,
        "narrow": lambda: made.qpsk(N, 0.01),
    }[kind]()
    (box,) = find_signals(made.add(sent, snr_db=15).samples)
    assert (box.start, box.stop) == pytest.approx((0, len(sent)), abs=100)
    assert abs(box.offset) < box.bandwidth / 20


@pytest.mark.parametrize(("start", "length"), [(0, N), (9000, 30_000)])
@pytest.mark.parametrize(
    "distort",
    [lambda iq: iq + 0.05 * iq.conj(), lambda iq: iq.view(float).clip(-20, 20).view(complex)],
    ids=["image", "clipping"],
)
def test_copies_of_a_strong_signal_are_dropped(scene, start, length, distort):
    made = scene(N)
    made.add(made.fsk(length, 20, [-0.01, 0.01]), start=start, offset=0.07, snr_db=35)
    (box,) = find_signals(distort(made.iq).astype(np.complex64))
    assert (box.offset, box.bandwidth) == pytest.approx((0.07, 0.055), abs=0.01)


def test_key_clicks_are_dropped(scene):
    made = scene(N)
    (box,) = find_signals(made.add(made.pwm(40, 300), start=9000, offset=0.2, snr_db=45).samples)
    assert box.bandwidth < 12 / 300


@given(st.integers(0, 1 << 14), st.integers(0, 1 << 30))
def test_odd_captures_give_valid_boxes(scene, length, seed):
    made = scene(length, seed)
    rng = made.rng
    made.iq *= rng.choice([0, 1e-3, 1])
    for start, stop in np.sort(rng.integers(length + 1, size=(3, 2))):
        sent = [np.ones(stop - start), made.noise(stop - start), made.fsk(stop - start, 9, [0, 0.3])]
        made.add(sent[rng.integers(3)], start=start, offset=rng.choice([0, 0.5, rng.random()]))
    boxes = find_signals(made.samples)
    assert all(0 <= box.start < box.stop <= length and 0 < box.bandwidth <= 1 for box in boxes)
    assert all(abs(box.offset) <= 0.5 and np.isfinite(box.snr_db) for box in boxes)


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        ("rtl433-nexus/gfile001.data", 0.312),
        ("rtl433-danfoss/dfile001.data", -0.06),
        ("rtl433-acurite/VN1TXC_02.data", -0.012),
        ("dsd-neo/p25p1_c4fm_vc.iq", 0),
        ("dsd-neo/m17.iq", 0),
    ],
)
def test_real_receivers_add_no_boxes(shared_data, name, offset):
    parts = np.fromfile(shared_data / "captures" / name, np.uint8).astype(np.float32) - 127.5
    boxes = find_signals(parts.view(np.complex64))
    assert [box.offset for box in boxes] == pytest.approx([offset], abs=0.02)


def test_a_weak_am_station_is_no_spur_though_its_carrier_alone_would_be(scene):
    length, place = 1 << 19, {"offset": 0.21, "snr_db": 15, "width": 0.003}
    made = scene(length)
    sound = made.voice(length, 0.0015).real
    assert find_signals(scene(length).add(np.ones(length), **place).samples) == []
    (box,) = find_signals(made.add(1 + 0.3 * sound / sound.std(), **place).samples)
    assert box.offset == pytest.approx(0.21, abs=1e-3)
