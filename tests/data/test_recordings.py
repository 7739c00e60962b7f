import json

import numpy as np
import pytest

import rfgrn
from rfgrn.data.load import save_dataset
from rfgrn.data.noise import own_samples
from rfgrn.data.splits import split
from tools.made_up import capture, write_capture

RATE_HZ = 1e6


def write_sigmf(path, device, seed, label, **settings):
    iq, marks = capture(device, seed, **settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    iq.tofile(path.with_suffix(".sigmf-data"))
    annotations = [
        {
            "core:sample_start": start,
            "core:sample_count": stop - start,
            "core:freq_lower_edge": low * RATE_HZ,
            "core:freq_upper_edge": high * RATE_HZ,
        }
        | ({"core:label": label} if label else {})
        for start, stop, low, high in marks
    ]
    metadata = {
        "global": {"core:datatype": "cf32_le", "core:sample_rate": RATE_HZ, "core:version": "1.2.0"},
        "captures": [{"core:sample_start": 0}],
        "annotations": annotations,
    }
    path.with_suffix(".sigmf-meta").write_text(json.dumps(metadata))


def test_class_folders_give_tuned_frames_that_are_split_by_recording(tmp_path):
    for seed, folder in enumerate(["qpsk", "4-PSK", "My Sensor", "My Sensor/monday"]):
        device = "modem" if seed < 2 else "sensor"
        write_capture(tmp_path / folder / "a.cf32", device, seed, snr_db=20, bursts=2)
    data = rfgrn.load_dataset(tmp_path)
    assert data.tuned and data.classes == ("My Sensor", "QPSK") and data.x.shape == (8, 2, 4096)
    assert data.own_snr_db == pytest.approx(20, abs=2.5)

    spectrum = np.abs(np.fft.fft(own_samples(data.x[data.y == 1][0]), 4096)) ** 2
    assert spectrum[np.abs(np.fft.fftfreq(4096)) < 1 / 6].sum() > 0.95 * spectrum.sum()
    rows, test = split(data)
    assert set(data.y[rows]) == set(data.y[test]) == {0, 1}
    assert not set(data.groups[rows]) & set(data.groups[test])

    save_dataset(data, tmp_path / "saved.npz")
    np.testing.assert_array_equal(rfgrn.load_dataset(tmp_path / "saved.npz").own_snr_db, data.own_snr_db)


def test_annotations_name_the_classes_and_bad_files_are_noted(tmp_path):
    for seed, label in enumerate(["16qam", "QAM-16", "Gate", "gate ", None]):
        write_sigmf(tmp_path / "day one" / f"take{seed}", "modem", seed, label, bursts=2)
    (tmp_path / "broken.sigmf-meta").write_text("{")
    data = rfgrn.load_dataset(tmp_path)
    assert data.classes == ("Gate", "QAM16") and np.bincount(data.y).tolist() == [4, 4]
    assert len(set(data.groups)) == 4
    assert all(any(name in note for note in data.notes) for name in ("broken", "take4"))


def test_a_single_recording_is_split_by_time_and_says_so(tmp_path):
    write_sigmf(tmp_path / "one", "sensor", 0, "sensor", bursts=5)
    data = rfgrn.load_dataset(tmp_path / "one.sigmf-meta")
    assert "only one recording of sensor" in data.notes[-1]
    assert [len(rows) for rows in split(data)] == [4, 1]


def test_a_spur_and_another_signal_are_not_taken_for_the_class(tmp_path):
    iq, _ = capture("modem", 3, bursts=2)
    other = np.resize(capture("sweeper", 3, snr_db=90, bursts=1)[0][::-1], len(iq))
    spur = 0.1 * np.exp(2j * np.pi * 0.45 * np.arange(len(iq)))
    (iq + 0.2 * other + spur).astype(np.complex64).tofile(tmp_path / "a.cf32")
    data = rfgrn.load_dataset(tmp_path)
    assert data.classes == (tmp_path.name,) and len(data) == 2


def test_raw_captures_take_their_format_from_the_caller(tmp_path):
    (tmp_path / "gate").mkdir()
    (40 * capture("sensor", 0)[0].view(np.float32) + 128).astype(np.uint8).tofile(tmp_path / "gate" / "a.bin")
    assert len(rfgrn.load_dataset(tmp_path, format="cu8", rate_hz=1e6)) == 3


@pytest.mark.parametrize(
    ("name", "size", "cause"), [("a.cf32", 50_000, "no signal"), ("a.cf32", 0, "a.cf32")]
)
def test_a_folder_with_nothing_to_learn_is_refused_with_the_cause(tmp_path, name, size, cause):
    np.random.default_rng(0).normal(size=size).astype(np.float32).tofile(tmp_path / name)
    with pytest.raises(rfgrn.InputError, match=cause):
        rfgrn.load_dataset(tmp_path)
