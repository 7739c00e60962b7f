"""Annotations as IQEngine and inspectrum take them: bare samples, named after the metadata, at one centre."""

import json
from pathlib import Path

import numpy as np
import pytest
import sigmf

from rfgrn.data.captures.open import open_recordings
from rfgrn.data.captures.sigmf.viewers import obstacle
from tools.fuzzing.writers import wav_bytes


def boxes(meta_path):
    """The start of each box, whose middle must be the mean frequency of the samples in it."""
    document = json.loads(meta_path.read_bytes())
    sigmf.validate.validate(document)
    samples = np.fromfile(meta_path.with_suffix(".sigmf-data"), "<c8")
    (centre_hz,) = {capture["core:frequency"] for capture in document["captures"]}
    for mark in document["annotations"]:
        start, middle_hz = (
            mark["core:sample_start"],
            (mark["core:freq_lower_edge"] + mark["core:freq_upper_edge"]) / 2,
        )
        inside = samples[start : start + mark["core:sample_count"]]
        seen = np.angle(np.vdot(inside[:-1], inside[1:])) / (2 * np.pi)
        assert (middle_hz - centre_hz) / document["global"]["core:sample_rate"] == pytest.approx(
            seen, abs=0.01
        )
        yield round(start, -3)


def test_copies_show_what_cannot_be_shown_in_place(score, make, two_bursts):
    Path("a.wav").write_bytes(wav_bytes((b"data", (two_bursts.view("f4") * 2**15).astype("<i2").tobytes())))
    hops = [
        {"core:sample_start": start, "core:frequency": hz}
        for start, hz in [(0, 1e8), (10_000, 2e8), (50_000, 1e8)]
    ]
    make.sigmf(Path("b"), two_bursts, hops)
    make.sigmf(Path("c"), two_bursts)
    status, _, err = score("a.wav", "b", "c", "--annotate")
    assert status == 0 and "of a.wav (they read a header as samples) and 1 more; --sigmf DIR" in err
    assert list(boxes(Path("c.sigmf-meta"))) == [20_000, 60_000]

    assert score("a.wav", "b", "--sigmf", "view")[0] == 0
    copies = {path.stem: list(boxes(path)) for path in Path("view").glob("*.sigmf-meta")}
    assert copies == {"a": [20_000, 60_000], "b": [20_000], "b-2": [10_000]}
    assert not any(map(obstacle, Path("view").glob("*.sigmf-meta")))
    assert open_recordings("view/a")[0].segments[0].annotations == ()  # they are still a model's


@pytest.mark.parametrize(
    ("header", "capture", "cause"),
    [
        ({"sample_rate": None}, {}, "--rate"),
        ({"num_channels": 2}, {}, "one channel"),
        ({"datatype": "cf32_be"}, {}, "sample format"),
        ({"offset": 7}, {"core:sample_start": 7}, "core:offset"),
        ({}, {"sdrangel:sample_rate": 250e3}, "one rate"),
        ({"dataset": "a.cf32"}, {}, "named a.sigmf-data"),
    ],
)
def test_what_a_viewer_would_misread_is_named(header, capture, cause, make, two_bursts, tmp_path):
    (tmp_path / "a.cf32").touch()
    assert cause in obstacle(
        make.sigmf(tmp_path / "a", two_bursts[:8], [{"core:sample_start": 0} | capture], **header)
    )


def test_renaming_a_raw_file_is_enough(score, two_bursts):
    two_bursts.tofile("a.cf32")
    assert "to be named a.sigmf-data" in score("a.cf32", "--rate", "1M", "--annotate")[2]
    Path("a.cf32").rename("a.sigmf-data")
    assert list(boxes(Path("a.sigmf-meta"))) == [20_000, 60_000] and not obstacle(Path("a.sigmf-meta"))
