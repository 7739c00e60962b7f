import io
import json
import struct
import zlib
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import rfgrn
from rfgrn.data.captures import from_array, open_recordings
from rfgrn.data.captures.recording import Recording, Segment
from rfgrn.radio.box import Box
from rfgrn.score import stream
from rfgrn.score.annotations import annotate
from rfgrn.score.batch import Archive
from rfgrn.score.naming.loading import portable
from rfgrn.score.results import from_fields
from rfgrn.score.rows import signal_power
from rfgrn.score.run import score_recording
from rfgrn.score.selection import Selection
from rfgrn.score.systems import load_systems
from rfgrn.workers import LOCAL


@pytest.fixture
def scored(make):
    """Score with a selection, and without a model."""

    def scored(capture, centre_hz=None, real=False, **selection):
        if isinstance(capture, np.ndarray):
            capture = from_array(capture, rate_hz=1e6, centre_hz=centre_hz, real=real)
        elif isinstance(capture, Path):
            (capture,) = open_recordings(capture, real=real)
        return score_recording(capture, make.any_name, selection=Selection(**selection))

    return scored


def places(result):
    return [(round(signal.start_s, 3), round(signal.offset_hz, -4)) for signal in result.signals]


def test_a_part_keeps_the_file_s_times_and_nothing_far_from_it_is_read(scored, two_bursts):
    class Watched:
        def __len__(self):
            return len(two_bursts)

        def __getitem__(self, span):
            reads.append(span.indices(len(self))[:2])
            return two_bursts[span]

    reads = []
    result = scored(Recording("a", (Segment(Watched()),), 1e6), start_s=0.05, duration_s=0.04)
    assert places(result) == [(0.06, -100e3)] and result.span == (50_000, 90_000)
    assert np.min(reads) >= 49_000 and np.max(reads) <= 91_000
    assert result.emitters[0].duty_cycle == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize("band_hz", [(150e3, 250e3), (433.15e6, 433.25e6), (0, 2e6), (433.1e6, 1e9)])
def test_a_band_is_offsets_or_radio_frequencies(scored, two_bursts, band_hz):
    assert places(scored(two_bursts, 433e6, band_hz=band_hz)) == [(0.02, 200e3)]


def test_a_signal_that_only_reaches_into_the_band_gets_a_note(scored, two_bursts):
    result = scored(two_bursts, band_hz=(210e3, 300e3))
    assert not result.signals and "reaches into the band" in result.notes[-1]


def test_as_one_takes_separate_tones_for_one_signal(scored, make):
    iq, time = make.scene([], 60_000), np.arange(60_000)
    iq += (0.1 * np.exp(0.2j * np.pi * time) + 0.1 * np.exp(0.6j * np.pi * time)).astype(np.complex64)
    (signal,) = scored(iq, as_one=True, start_s=0.01, duration_s=0.04).signals
    assert (signal.start_sample, signal.n_samples) == (10_000, 40_000)
    assert (signal.offset, signal.bandwidth) == pytest.approx((0.2, 0.2), abs=0.01)


def test_marked_boxes_are_measured_whether_or_not_they_have_a_label(scored, make, two_bursts, tmp_path):
    edges = {"core:freq_lower_edge": 432.7e6, "core:freq_upper_edge": 433.05e6}
    marks = [
        {"core:sample_start": 19_000, "core:sample_count": 14_000, "core:label": "mine"},
        {"core:sample_start": 62_000.25, "core:sample_count": 9000.5, **edges},
    ]
    path = make.sigmf(tmp_path / "a", two_bursts, [{"core:sample_start": 0, "core:frequency": 433e6}], marks)
    assert places(scored(path, marked=True)) == [(0.019, 200e3), (0.062, -100e3)]
    assert places(scored(path, marked=True, start_s=0.05)) == [(0.062, -100e3)]


def test_annotating_a_part_keeps_what_was_found_outside_it(scored, make, two_bursts, tmp_path):
    path = make.sigmf(tmp_path / "a", two_bursts)
    for options in ({}, {"start_s": 0.05}, {"band_hz": (1e5, 3e5)}):
        (recording,) = open_recordings(path)
        annotate(recording, scored(recording, **options), Selection(**options))
        starts = [item["core:sample_start"] for item in json.loads(path.read_text())["annotations"]]
        assert starts == pytest.approx([20_000, 60_000], abs=300)


def test_a_real_signal_keeps_its_own_rate_times_and_frequencies(scored, make, tmp_path):
    audio = make.scene([(20_000, 12_000, 0.1), (60_000, 16_000, 0.35)], 100_000).real.copy()
    soundfile.write(path := tmp_path / "a.wav", audio, 1_000_000)
    result = scored(path, real=True)
    *_, live = rfgrn.score_stream(io.BytesIO(audio.tobytes()), format="f32", rate_hz=1e6, real=True)
    for one in (result, live):
        assert places(one) == [(0.02, 100e3), (0.06, 350e3)]
        assert (one.sample_rate_hz, one.n_samples) == (1e6, 100_000)
        assert one.signals[0].power_dbfs == pytest.approx(20 * np.log10(0.2), abs=0.3)
    assert places(scored(path, real=True, start_s=0.060001, band_hz=(3e5, 4e5), as_one=True)) == [
        (0.06, 350e3)
    ]


@pytest.mark.parametrize("duty", [1, 0.5, 0.05])
@pytest.mark.parametrize("snr_db", [10, 40])
def test_the_level_is_that_of_the_signal_while_it_is_on(duty, snr_db):
    rng, amplitude, bandwidth = np.random.default_rng(0), 0.05, 0.1
    keyed = np.repeat(rng.random(2000) < duty, 50) * amplitude * np.exp(0.4j * np.pi * np.arange(100_000))
    noise = rng.normal(0, amplitude * (10 ** (-snr_db / 10) / bandwidth / 2) ** 0.5, 200_000).view(complex)
    power = signal_power(
        (keyed + noise).astype("c8"), Box(0, 100_000, 0.2, bandwidth, snr_db), is_keyed=duty < 1
    )
    assert 10 * np.log10(power / amplitude**2) == pytest.approx(0, abs=0.7)


def test_the_level_is_the_file_s_own_at_an_extreme_gain(scored, two_bursts):
    levels = [scored(two_bursts * np.float32(gain)).signals[0].power_dbfs for gain in (1, 1e-9)]
    assert levels == pytest.approx([20 * np.log10(0.2), 20 * np.log10(0.2e-9)], abs=0.3)


def test_utc_follows_each_capture_s_time_and_lost_samples(scored, make, two_bursts, tmp_path):
    first = {"core:sample_start": 0, "core:datetime": "2024-02-29T23:59:59.970+01:00"}
    for second, expected in [
        ({"core:frequency": 1e8}, "2024-02-29T23:00:00.03"),
        ({"core:global_index": 1_050_000}, "2024-02-29T23:00:01.03"),
        ({"core:datetime": "2025-01-01T00:00:00.005Z"}, "2025-01-01T00:00:00.015"),
    ]:
        path = make.sigmf(tmp_path / "a", two_bursts, [first, {"core:sample_start": 50_000} | second])
        times = [datetime.fromisoformat(signal.time_utc) for signal in scored(path).signals]
        wanted = map(datetime.fromisoformat, ("2024-02-29T22:59:59.99Z", expected + "Z"))
        assert [(a - b).total_seconds() for a, b in zip(times, wanted, strict=True)] == pytest.approx(
            [0, 0], abs=3e-4
        )


def sdriq(stamp):
    head = struct.pack("<IQQII", 1_000_000, 10**8, stamp, 16, 0)
    return head + struct.pack("<I", zlib.crc32(head))


def wav_with_auxi(n_bytes):
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 2, 10**6, 4 * 10**6, 4, 16)
    auxi = struct.pack("<4sI8H16xI", b"auxi", 36, 2024, 1, 3, 31, 12, 0, 5, 0, 10**8)
    return b"RIFF\0\0\0\0WAVE" + form + auxi + struct.pack("<4sI", b"data", n_bytes)


@pytest.mark.parametrize(
    ("name", "head", "is_known"),
    [
        ("SDRSharp_20240131_120005Z_7000kHz_IQ.cs16", b"", True),
        ("20240131T120005Z_77500_x_iq.cs16", b"", True),
        ("gqrx_20240131_120005_7000000_1000000_fc.cs16", b"", True),
        ("a.sdriq", sdriq(1_706_702_405), True),
        ("a.sdriq", sdriq(1_706_702_405_000), True),
        ("a.wav", wav_with_auxi(4000), True),
        ("a.sdriq", sdriq(0), False),
        ("local_20240131_120005.cs16", b"", False),
        ("x_20241331_120005Z.cs16", b"", False),
    ],
)
def test_a_time_is_read_only_where_it_is_known_to_be_utc(name, head, is_known, tmp_path):
    noise = np.random.default_rng(0).normal(0, 100, 2000).astype("<i2")
    (path := tmp_path / name).write_bytes(head + noise.tobytes())
    expected = datetime(2024, 1, 31, 12, 0, 5, tzinfo=UTC) if is_known else None
    assert open_recordings(path)[0].segments[0].time == expected


@pytest.mark.parametrize("speed", [1, 0, 3, 50])
def test_a_stream_has_the_clock_s_time_only_at_a_receiver_s_pace(speed, monkeypatch):
    now, feed = SimpleNamespace(time=lambda: 1.7e9 + 2), SimpleNamespace(position=2_000_000, held_up=False)
    monkeypatch.setattr(stream, "time", now)
    clock, starts = stream._Clock(feed, 1e6), set()
    for step in range(1, 30):
        now.time = lambda step=step: 1.7e9 + 2 + 0.4 * step + 0.1 * (step % 2)  # every other buffer is late
        feed.position += 400_000 * speed
        starts.add((start := clock.start()) and round(start.timestamp(), 3))
    assert starts == {1.7e9 if speed == 1 else None}


def test_a_stream_takes_a_band_and_ends_with_its_emitters(two_bursts):
    source = io.BytesIO(two_bursts.tobytes())
    *_, last = rfgrn.score_stream(source, format="cf32", rate_hz=1e6, band_hz=(-2e5, 0))
    assert places(last) == [(0.06, -100e3)] and [emitter.count for emitter in last.emitters] == [1]


def test_stored_results_open_with_and_without_the_newer_fields(scored, two_bursts):
    result = scored(two_bursts, start_s=0.01)
    fields = json.loads(json.dumps(asdict(result)))
    assert from_fields(fields).to_dict() == result.to_dict() and from_fields(fields).span == result.span
    older = dict(list(fields.items())[:11])
    older["signals"] = [dict(list(signal.items())[:19]) for signal in fields["signals"]]
    assert [(signal.offset, signal.parameters) for signal in from_fields(older).signals] == [
        (signal.offset, {}) for signal in result.signals
    ]


def test_no_option_resumes_the_results_of_another(two_bursts, tmp_path):
    two_bursts.tofile(path := tmp_path / "a.cf32")
    (table := tmp_path / "t.csv").write_text("name,modulation,symbol_rate_hz\nMine,fsk,50k\n")
    chosen = [
        {"start_s": 0.01},
        {"duration_s": 0.01},
        {"band_hz": (0, 1)},
        {"as_one": True},
        {"marked": True},
    ]
    runs = [({"real": False}, {"selection": Selection(**options)}) for options in chosen]
    runs += [({"real": True}, {}), ({}, {"systems": load_systems(table)}), ({}, {}), ({"real": False}, {})]
    model = portable(None, None)
    keys = [
        tuple(Archive([str(path)], opening, model, workers=LOCAL, checkpoint_dir=None, **more)._keys.values())
        for opening, more in runs
    ]
    assert len(set(keys)) == len(keys) - 1 and keys[-1] == keys[-2]


def test_a_table_of_many_rows_opens_with_its_emitters_and_the_user_s_system(score, make):
    make.scene([(5000 + 20_000 * i, 8000, 0.2) for i in range(10)], 200_000).tofile("a_433M_1000k.cf32")
    Path("mine.csv").write_text("name,modulation,symbol_rate_hz,frequency_hz\nGate,fsk,50k,433.2M\n")
    status, out, _ = score("a_433M_1000k.cf32", "--systems", "mine.csv", "--annotate")
    assert not status and out.index("perhaps Gate") < out.index("Start s") and out.count(" E1 ") == 11
    assert max(map(len, out.splitlines())) <= 80
    first = json.loads(Path("a_433M_1000k.sigmf-meta").read_text())["annotations"][0]
    assert all(word in first["core:comment"] for word in ("emitter E1", "shift_hz", "perhaps Gate"))


def test_a_marked_box_outside_the_captured_band_is_left_out_with_a_note(scored, make, two_bursts, tmp_path):
    span = {"core:sample_start": 19_000, "core:sample_count": 14_000}
    marks = [span, span | {"core:freq_lower_edge": 868e6, "core:freq_upper_edge": 869e6}]
    path = make.sigmf(tmp_path / "a", two_bursts, [{"core:sample_start": 0, "core:frequency": 433e6}], marks)
    result = scored(path, marked=True)
    assert len(result.signals) == 1 and any("outside the captured band" in note for note in result.notes)


def test_as_one_stays_within_the_band_that_was_given(scored, two_bursts):
    (signal,) = scored(two_bursts, as_one=True, band_hz=(202e3, 300e3)).signals
    assert signal.offset_hz - signal.bandwidth_hz / 2 >= 202e3 - 1
