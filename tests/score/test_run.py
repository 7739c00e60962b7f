import dataclasses
import json
import tarfile

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import rfgrn
from rfgrn.data.captures import from_array
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.grn import model_file
from rfgrn.score.channels import channels
from rfgrn.score.run import score_recording
from rfgrn.threads import allowed_threads


def test_signals_are_where_they_were_put(two_bursts):
    first, second = rfgrn.score_capture(two_bursts, rate_hz=1e6, centre_hz=433e6).signals
    assert (first.start_s, first.duration_s) == pytest.approx((0.02, 0.012), abs=3e-4)
    assert (first.offset_hz, second.offset_hz) == pytest.approx((200e3, -100e3), abs=5e3)
    assert second.frequency_hz == pytest.approx(433e6 + second.offset_hz)
    assert first.symbol_rate_hz == pytest.approx(50e3, rel=0.02)
    assert first.family == second.family == "fsk"


def test_an_unknown_rate_leaves_seconds_and_hertz_empty(two_bursts):
    result = rfgrn.score_capture(two_bursts, centre_hz=433e6)
    signal = result.to_dict()["signals"][0]
    assert {value for key, value in signal.items() if key.endswith(("_s", "_hz"))} == {None}
    assert signal["start_sample"] == pytest.approx(20_000, abs=300)
    assert signal["offset"] == pytest.approx(0.2, abs=0.005)


def test_a_result_is_frozen_and_its_attributes_are_the_json_keys(two_bursts):
    result = rfgrn.score_capture(two_bursts, rate_hz=np.float32(1e6))
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert plain == result.to_dict()
    assert all(hasattr(result, key) for key in plain)
    scalars = {key: value for key, value in plain["signals"][0].items() if not isinstance(value, list)}
    assert scalars == {key: getattr(result.signals[0], key) for key in scalars}
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.signals[0].label = "OOK"


@pytest.mark.parametrize("length", [2, 63, 200, 50_000])
def test_noise_and_silence_have_no_signals(make, length):
    for samples in (make.scene([], length), np.zeros(length, np.complex64)):
        assert (
            json.loads(json.dumps(rfgrn.score_capture(samples).to_dict(), allow_nan=False))["signals"] == []
        )


def test_segments_and_channels_share_one_result_in_order_of_time(make, tmp_path):
    left = make.scene([(10_000, 8000, 0.2), (80_000, 8000, 0.3)], 100_000)
    right = make.scene([(30_000, 8000, -0.2)], 100_000, seed=1)
    captures = [{"core:sample_start": at, "core:frequency": hz} for at, hz in [(0, 100e6), (50_000, 200e6)]]
    result = rfgrn.score_capture(
        make.sigmf(tmp_path / "a", np.stack([left, right], 1), captures, num_channels=2)
    )
    assert [signal.channel for signal in result.signals] == [0, 1, 0]
    assert [signal.start_s for signal in result.signals] == pytest.approx([0.01, 0.03, 0.08], abs=3e-4)
    assert [signal.frequency_hz for signal in result.signals] == pytest.approx(
        [100.2e6, 99.8e6, 200.3e6], abs=5e3
    )
    assert result.centre_hz is None and len(result.health) == 2


def test_an_archive_gives_a_result_for_each_recording(make, two_bursts, tmp_path):
    with tarfile.open(tmp_path / "both.sigmf", "w") as archive:
        for name, rate in (("a", 1e6), ("b", 2e6)):
            meta = make.sigmf(tmp_path / name, two_bursts, sample_rate=rate)
            for path in (meta, meta.with_suffix(".sigmf-data")):
                archive.add(path, f"{name}/{path.name}")
    results = rfgrn.score_recordings(tmp_path / "both.sigmf")
    assert [result.signals[0].start_s for result in results] == pytest.approx([0.02, 0.01], abs=3e-4)
    with pytest.raises(rfgrn.InputError, match=r"2 recordings.*score_recordings"):
        rfgrn.score_capture(tmp_path / "both.sigmf")


def test_the_shipped_model_is_read_once(two_bursts, monkeypatch):
    expected = rfgrn.score_capture(two_bursts).signals
    monkeypatch.delattr(model_file, "safe_open")
    assert rfgrn.score_capture(two_bursts).signals == expected


def test_a_model_may_be_an_estimator_or_its_file(two_bursts, tmp_path):
    model = rfgrn.load_model()
    model.save(tmp_path / "m.safetensors")
    expected = rfgrn.score_capture(two_bursts).signals
    for given in (model, tmp_path / "m.safetensors"):
        assert rfgrn.score_capture(two_bursts, model=given).signals == expected
    with pytest.raises(rfgrn.InputError, match="fitted GRN"):
        rfgrn.score_capture(two_bursts, model=rfgrn.GRN())


def test_joined_segments_slice_as_one_array():
    rng = np.random.default_rng(0)
    whole = rng.standard_normal(100).view(complex).astype(np.complex64)
    segments = tuple(Segment(whole[start:stop], start) for start, stop in [(0, 7), (7, 8), (8, 50)])
    (joined,) = channels(Recording("a", segments))
    for start, stop in rng.integers(0, 55, (200, 2)).tolist():
        np.testing.assert_array_equal(joined[start:stop], whole[start:stop])


def test_weak_steady_lines_that_get_no_box_get_a_note(make):
    iq, time = make.scene([], 100_000) + np.complex64(0.05), np.arange(100_000)
    assert not rfgrn.score_capture(iq).notes
    iq += 0.006 * np.exp(2j * np.pi * 0.25 * time) + 0.003 * np.exp(-2j * np.pi * 0.1 * time)
    result = rfgrn.score_capture(iq, rate_hz=1e6)
    assert not result.signals
    assert result.notes == ("2 weak steady lines are set aside as spurs, the strongest near +250.0 kHz",)


def test_an_error_while_naming_gives_the_threads_back_though_its_traceback_lives(make):
    def fail(*arguments, **options):
        raise KeyError

    with threadpool_limits(2, "blas"):
        with pytest.raises(KeyError) as caught:
            score_recording(from_array(make.scene([(20_000, 40_000, 0.2)], 60_000)), fail)
        assert caught.tb and allowed_threads() == 2
