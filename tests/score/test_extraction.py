import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import sigmf

import rfgrn
from rfgrn.data.captures.sigmf.clips import Clip
from rfgrn.radio.box import Box
from rfgrn.score import extraction
from rfgrn.score.batch_inputs import list_captures


@pytest.mark.parametrize("bandwidth", [0.001, 0.03, 0.2, 0.6])
def test_a_clip_has_the_signal_s_gain_phase_and_time_and_not_its_neighbour(bandwidth):
    time, inside = np.arange(300_000), 0.3 * bandwidth
    iq = 0.5 * np.exp(2j * np.pi * (0.1 + inside) * time)
    iq += (bandwidth < 0.3) * np.exp(2j * np.pi * (0.1 + 1.3 * bandwidth) * time)
    clip = Clip.around(iq.astype(np.complex64), Box(50_000, 250_001, 0.1, bandwidth), None)
    tuned = np.concatenate(list(clip.blocks()))
    expected = 0.5 * np.exp(
        2j * np.pi * (0.1 * clip.start + inside * time[clip.start : clip.stop : clip.step])
    )
    assert len(tuned) == len(clip) and clip.step == max(int(0.25 / bandwidth), 1)
    np.testing.assert_allclose(tuned[200:-200], expected[200:-200], atol=0.005)


def test_a_long_clip_is_never_in_memory():
    endless = np.broadcast_to(np.complex64(1), 1 << 23)
    tracemalloc.start()
    length = sum(map(len, Clip.around(endless, Box(0, 1 << 23, 0.1, 0.2), None).blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 1 << 23 and peak < 8 * length / 10


def test_clips_are_valid_sigmf_that_scores_as_their_signals_did(make, two_bursts, tmp_path):
    capture = {"core:sample_start": 0, "core:frequency": 433e6, "core:datetime": "2024-01-31T12:00:00Z"}
    result = rfgrn.score_capture(
        make.sigmf(tmp_path / "a", two_bursts, [capture]), extract_dir=tmp_path / "out"
    )
    assert len(result.signals) == 2
    for signal in result.signals:
        handle = sigmf.fromfile(signal.clip)
        handle.validate()
        assert handle.get_global_field("core:sample_rate") <= 5e5
        (again,) = rfgrn.score_capture(signal.clip).signals
        assert again.frequency_hz == pytest.approx(signal.frequency_hz, abs=5e3)
        assert again.power_dbfs == pytest.approx(signal.power_dbfs, abs=0.3)
        assert float(again.time_utc[17:-1]) == pytest.approx(float(signal.time_utc[17:-1]), abs=1e-4)


def test_the_symbols_are_those_that_were_sent(make, tmp_path):
    bits, iq = np.random.default_rng(5).integers(2, size=600), make.scene([], 40_000)
    iq[10_000:22_000] += 0.2 * np.exp(2j * np.pi * np.cumsum(np.repeat(0.18 + 0.04 * bits, 20)))
    (signal,) = rfgrn.score_capture(iq, extract_dir=tmp_path, symbols=True).signals
    text = Path(signal.clip).with_suffix(".symbols.txt").read_text().strip()
    assert "".join(map(str, bits[3:-3])) in text and len(text) == signal.n_symbols


def test_symbols_are_spelled_without_ambiguity():
    assert extraction.symbols_text(np.array([3, 0, -1, 1])) == "30?1\n"
    assert extraction.symbols_text(np.array([15, 0, -1, 1])) == "15 0 ? 1\n"


def test_no_file_is_replaced_and_a_second_run_adds_none(score, two_bursts):
    two_bursts.tofile("a_1000k.cf32")
    first = json.loads(score("a_1000k.cf32", "--json", "--extract", "out")[1])["signals"]
    before = {path: path.stat().st_mtime_ns for path in Path("out").iterdir()}
    assert score("a_1000k.cf32", "--extract", "out")[2] == "rfgrn: 2 clips in out\n"
    assert before == {path: path.stat().st_mtime_ns for path in Path("out").iterdir()}
    Path(first[0]["clip"]).write_text("edited")
    second = json.loads(score("a_1000k.cf32", "--json", "--extract", "out")[1])["signals"]
    assert Path(first[0]["clip"]).read_text() == "edited" and second[0]["clip"].endswith("-2.sigmf-meta")
    assert second[1]["clip"] == first[1]["clip"]


def test_a_full_disk_leaves_no_clip_and_loses_no_row(score, two_bursts, monkeypatch):
    def full(clip):
        yield np.zeros(10, np.complex64)
        raise OSError(28, "No space left on device", "clip")

    two_bursts.tofile("a.cf32")
    monkeypatch.setattr(extraction.Clip, "blocks", full)
    status, out, err = score("a.cf32", "--extract", "out")
    assert status == 1 and "2 signals" in out and "No space" in err and not list(Path("out").iterdir())
    results = rfgrn.score_stream(io.BytesIO(two_bursts.tobytes()), format="cf32", extract_dir="out")
    assert len(next(results).signals) == 2
    with pytest.raises(rfgrn.InputError, match="no clips are written"):
        next(results)


def test_a_stream_s_clips_are_those_of_its_file(two_bursts, tmp_path):
    (live,) = rfgrn.score_stream(io.BytesIO(two_bursts.tobytes()), format="cf32", extract_dir=tmp_path / "a")
    filed = rfgrn.score_capture(two_bursts, extract_dir=tmp_path / "b")
    data = [
        [Path(signal.clip).with_suffix(".sigmf-data").read_bytes() for signal in result.signals]
        for result in (live, filed)
    ]
    assert data[0] == data[1] and len(data[0]) == 2


def test_a_folder_s_own_clips_are_not_scored_again(make, tmp_path):
    (clips := tmp_path / "clips").mkdir()
    for folder in (tmp_path, clips):
        make.scene([], 4000).tofile(folder / "a.cf32")
    told = []
    assert [each.name for each in list_captures(str(tmp_path), {}, told.append, clips)] == [
        str(tmp_path / "a.cf32")
    ]
    assert "where the clips go" in told[0]
    assert len(list(list_captures(str(clips), {}, told.append, clips))) == 1
