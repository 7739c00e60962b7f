"""A signal that fills a short capture is found, and a passband that fills one is not."""

import numpy as np
import pytest
from scipy import signal

from rfgrn.data.captures.sigmf.clips import Clip
from rfgrn.radio.box import Box
from rfgrn.radio.detection import find_signals
from rfgrn.radio.synthesis.emitters import EMITTERS


def band_of_noise(made, length, width):
    return (
        np.fft.ifft(np.fft.fft(made.noise(length)) * (abs(np.fft.fftfreq(length)) < width / 2)) / width**0.5
    )


@pytest.mark.parametrize("length", [500, 4096, 100_000])
def test_a_steady_gaussian_band_off_centre_is_a_signal(scene, length):
    made = scene(length)
    made.add(band_of_noise(made, length, 0.35), offset=-0.08, snr_db=25, width=0.35)
    (box,) = find_signals(made.samples)
    assert (box.start, box.stop) == pytest.approx((0, length), abs=length / 20)
    assert (box.offset, box.bandwidth) == pytest.approx((-0.08, 0.35), abs=0.06)
    assert box.snr_db == pytest.approx(25, abs=2)


@pytest.mark.parametrize("step_db", [0, 12])
@pytest.mark.parametrize("length", [1500, 4096, 30_000])
def test_a_centred_gaussian_band_that_starts_late_is_a_signal(scene, length, step_db):
    made, start = scene(length), length // 10
    made.add(band_of_noise(made, length - start, 0.4), start=start, snr_db=25, width=0.4)
    made.iq[2 * length // 3 :] *= 10 ** (step_db / 20)
    (box,) = find_signals(made.samples)
    assert (box.start, box.stop) == pytest.approx((start, length), abs=length / 30)
    assert box.bandwidth == pytest.approx(0.4, rel=0.15)


@pytest.mark.parametrize("name", ["BPSK", "PAM4", "QPSK", "QAM64", "GFSK", "WBFM"])
@pytest.mark.parametrize(("length", "oversampling"), [(2000, 1.5), (3000, 4), (40_000, 2.5)])
def test_a_steady_centred_signal_is_told_from_the_passband_by_its_samples(scene, name, length, oversampling):
    made, width = scene(length), 1 / oversampling
    sent = EMITTERS[name](made.rng, length, width)[:length]
    boxes = find_signals(made.add(sent / sent.std(), offset=0.001, snr_db=25, width=width).samples)
    assert any(box.duration > 0.9 * length and abs(box.offset) < width / 4 for box in boxes)


@pytest.mark.parametrize("symbols", [200, 500, 5000])
def test_a_clip_gives_the_box_that_it_was_cut_around(scene, symbols):
    made, sent = scene(100 * symbols), Box(20 * symbols, 70 * symbols, 0.2, 0.024)
    made.add(made.qpsk(sent.duration, 0.02), start=sent.start, offset=0.2, snr_db=20, width=sent.bandwidth)
    clip = Clip.around(made.samples, sent, None)
    (box,) = find_signals(np.concatenate(list(clip.blocks())))
    assert (box.start, box.stop) == pytest.approx((clip.signal.start, clip.signal.stop), abs=20)
    assert box.bandwidth == pytest.approx(clip.signal.bandwidth, rel=0.2)
    assert box.snr_db == pytest.approx(20, abs=2)


def test_splatter_is_left_out_of_the_band(scene):
    made = scene(4096)
    sent = band_of_noise(made, 3600, 0.35)
    made.add(sent + 0.4 * made.noise(3600), start=300, offset=0.05, snr_db=35, width=0.35)
    (box,) = find_signals(made.samples)
    assert (box.offset, box.bandwidth) == pytest.approx((0.05, 0.35), abs=0.05)


def test_steady_channels_side_by_side_stay_apart(scene):
    made = scene(1 << 15)
    for offset in (0.05, 0.2):
        made.add(made.qpsk(1 << 15, 0.1), offset=offset, snr_db=25, width=0.1)
    assert sorted(box.offset for box in find_signals(made.samples)) == pytest.approx([0.05, 0.2], abs=0.01)


@pytest.mark.parametrize("snr_db", [6, 12])
def test_a_signal_within_a_passband_does_not_make_that_a_signal(scene, snr_db):
    made = scene(1 << 15)
    made.add(made.qpsk(1 << 15, 0.06), offset=0.12, snr_db=snr_db, width=0.06)
    (box,) = find_signals(made.shape(lambda f: (abs(f) < 0.3) + 1e-3).samples)
    assert (box.offset, box.bandwidth) == pytest.approx((0.12, 0.07), abs=0.02)


@pytest.mark.parametrize("length", [500, 4096, 30_000])
@pytest.mark.parametrize("cutoff", [0.15, 0.25, 0.4])
def test_filtered_noise_gives_nothing_with_a_spike_or_a_step_of_the_gain(scene, length, cutoff):
    noise = signal.lfilter(signal.firwin(41, 2 * cutoff), 1, scene(length).iq)
    step = np.where(np.arange(length) < length / 7, 1, 3)
    for iq in (noise, noise + 3, noise * step):
        assert find_signals(iq.astype(np.complex64)) == []


def test_strong_bursts_in_one_channel_are_not_joined(scene):
    made = scene(1 << 16)
    for start in (3000, 55_000):
        made.add(made.qpsk(6000, 0.1), start=start, offset=-0.2, snr_db=35, width=0.1)
    assert [box.duration for box in find_signals(made.samples)] == pytest.approx([6000] * 2, abs=100)
