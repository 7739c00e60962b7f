import numpy as np
import pytest

from rfgrn.radio.health import check_health

N = 2**16
TIME = np.arange(N)


def noise(seed=0):
    return np.random.default_rng(seed).normal(0, 0.5**0.5, 2 * N).view(complex)


def bits(seed=1):
    return np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], N // 8), 8)


def health_of(samples):
    return check_health(samples.astype(np.complex64))


CLEAN = {
    "silence": np.zeros(N),
    "noise": noise(),
    "faint 8-bit noise": np.round(0.4 * noise()) / 128,
    "8-bit tone at full scale": np.round(127 * np.exp(0.1j * TIME)) / 128,
    "carrier at 0 Hz": np.ones(N),
    "FSK": np.exp(0.2j * np.cumsum(bits())),
    "FSK with gaps": np.exp(0.2j * np.cumsum(bits())) * (TIME % 8000 < 7000),
    "BPSK": bits(),
    "noisy BPSK": bits() + 0.1 * noise(),
    "noisy BPSK, turned": (bits() + 0.3 * noise()) * np.exp(0.7j),
    "QPSK": bits() + 1j * bits(2),
    "OOK": bits() + 1,
    "noisy OOK": bits() + 1 + 0.2 * noise(),
    "AM": 1 + 0.5 * np.sin(0.01 * TIME),
    "padded noise": np.pad(noise(), 2000),
    "bursts in silence": noise() * (TIME % 8000 < 2000),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CLEAN)
def test_clean_signals_give_no_warning(name):
    assert health_of(CLEAN[name]).warnings() == ()


@pytest.mark.parametrize("rail", [1.0, 2047 / 32768, 5e4])
def test_clipping_is_found_at_any_level(rail):
    parts = (0.8 * noise()).view(float).reshape(-1, 2)
    health = health_of(rail * parts.clip(-1, 1) @ [1, 1j])
    assert health.clipped == pytest.approx((abs(parts) >= 1).any(axis=1).mean(), abs=1e-4)
    assert len(health.warnings()) == 1 and "clipped" in health.warnings()[0]


def test_dc_is_relative_to_the_total_power():
    health = health_of(noise() + 0.5j)
    assert health.dc_db == pytest.approx(10 * np.log10(0.25 / 1.25), abs=0.1) and "DC" in health.warnings()[0]


@pytest.mark.parametrize(
    "signal", [noise(), bits() * np.exp(0.9j * TIME) + 0.1 * noise(), np.exp(0.5j * TIME)]
)
@pytest.mark.parametrize(("gain_db", "phase_deg"), [(1.0, 5.0), (-2.0, 0.0), (0.0, -10.0)])
def test_imbalance_is_measured(signal, gain_db, phase_deg):
    phase = np.radians(phase_deg)
    q = signal.imag * np.cos(phase) + signal.real * np.sin(phase)
    health = health_of(10 ** (gain_db / 20) * signal.real + 1j * q)
    assert health.gain_imbalance_db == pytest.approx(gain_db, abs=0.15)
    assert health.phase_imbalance_deg == pytest.approx(phase_deg, abs=1)
    assert len(health.warnings()) == 1 and "imbalance" in health.warnings()[0]


@pytest.mark.parametrize("filler", [0, np.nan, (1 + 1j) / 256])
def test_holes_in_a_noisy_signal_are_dropped_samples(filler):
    samples = noise()
    samples[1000:1500] = samples[9000:9064] = filler
    health = health_of(samples)
    assert health.dropped == 564 and "564 samples look dropped" in health.warnings()[0]


def test_a_long_recording_is_judged_by_spread_pieces():
    spans, piece = [], noise().astype(np.complex64)

    class Endless:
        def __len__(self):
            return 5 * 2**30

        def __getitem__(self, span):
            spans.append(span)
            return piece[: span.stop - span.start]

    assert check_health(Endless()).examined == 2**18 and (spans[0].start, spans[-1].stop) == (0, 5 * 2**30)
