"""A scene's truth describes its samples."""

import json
import tarfile

import numpy as np
import pytest
import sigmf
from scipy import signal

import rfgrn
from rfgrn.cli import main
from rfgrn.radio.box import Box, as_array, overlaps
from rfgrn.radio.scenes import ARTEFACTS, Source, generate_scene


@pytest.mark.parametrize("seed", range(60))
def test_any_scene_is_finite_and_its_boxes_lie_within_it(seed):
    length = int(2 ** np.random.default_rng(seed).uniform(8, 16))
    scene = generate_scene(length, seed)
    assert scene.samples.shape == (length,) and scene.samples.dtype == np.complex64
    assert np.isfinite(scene.samples).all() and scene.samples.any()
    for box in (source.box for source in scene.sources):
        assert 0 <= box.start < box.stop <= length and abs(box.offset) <= 0.5 and 0 < box.bandwidth <= 1
    assert not {source.label for source in scene.transmissions} & set(ARTEFACTS)


def test_a_seed_gives_one_scene():
    first, second, other = (generate_scene(20_000, seed, transmitters=4) for seed in (3, 3, 4))
    np.testing.assert_array_equal(first.samples, second.samples)
    assert not np.array_equal(first.samples, other.samples)


def test_an_empty_scene_is_white_noise_of_unit_power():
    density = signal.welch(
        generate_scene(1 << 17, 0, transmitters=0, flawed=False).samples, return_onesided=False, detrend=False
    )[1]
    np.testing.assert_allclose(density, 1, atol=0.15)


def test_the_power_in_a_box_is_what_its_snr_says():
    errors_db, shares = [], []
    for seed in range(80):
        scene = generate_scene(1 << 15, seed, transmitters=1, flawed=False)
        (source, *others), box = scene.transmissions or [None], None
        if source and not others and (box := source.box).snr_db > 10 and box.duration * box.bandwidth > 200:
            frequency, density = signal.periodogram(
                scene.samples[box.start : box.stop], return_onesided=False, detrend=False
            )
            power = density.mean() - 1
            errors_db.append(10 * np.log10(power / source.duty / box.bandwidth) - box.snr_db)
            shares.append(
                (density[abs((frequency - box.offset + 0.5) % 1 - 0.5) < box.bandwidth / 2] - 1).sum()
                / len(density)
                / power
            )
    assert len(errors_db) > 10 and np.quantile(np.abs(errors_db), 0.8) < 1 and np.quantile(shares, 0.2) > 0.85


def test_a_source_is_cut_to_the_pulses_that_are_left():
    source = Source(Box(100, 200, 0.1, 0.2), "OOK", np.array([[0, 0.1], [0.5, 0.6], [0.9, 1]]))
    left = source.within(120, 195)
    assert (left.box.start, left.box.stop, left.duty) == (150, 195, pytest.approx(15 / 45))
    assert source.within(115, 145) is None


def test_overlaps_wrap_round_the_band():
    samples, band = overlaps(
        as_array([Box(0, 10, 0.48, 0.1)]),
        as_array([Box(4, 30, -0.48, 0.1), Box(15, 20, 0.2, 0.1), Box(0, 5, 0, 1)]),
    )
    np.testing.assert_allclose([samples, band], [[6, -5, 5], [0.06, -0.18, 0.1]])


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, arguments)])
    return stop.value.code


def test_the_command_writes_valid_sigmf_in_which_scoring_finds_what_was_sent(tmp_path):
    out = tmp_path / "demo.sigmf"
    assert not run("generate", "--scene", "--out", out, "--length", 50_000) and not run(
        "generate", "--scene", "--out", out
    )
    sigmf.sigmffile.fromarchive(str(out)).validate()
    with tarfile.open(out) as archive:
        truth = json.load(archive.extractfile("scene/scene.sigmf-meta"))["annotations"]
    found = as_array([each.box for each in rfgrn.score_capture(out).signals])
    hits = 0
    for sent in truth:
        low, high = (sent[f"core:freq_{edge}_edge"] / 1e6 for edge in ("lower", "upper"))
        start, count = sent["core:sample_start"], sent["core:sample_count"]
        samples, band = overlaps(np.array([start, start + count, (low + high) / 2, high - low]), found)
        hits += ((samples > count / 2) & (band > 0)).any()
    assert len(truth) >= 5 and hits > 0.75 * len(truth)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--out", "a.npz"], ".sigmf"), (["--out", "a.sigmf", "--length", 10], "--length"),
     (["--out", "a.sigmf", "--snr", 3], "--snr"), (["--out", "mine.sigmf"], "is no scene")],
)  # fmt: skip
def test_the_command_refuses_mistakes_and_keeps_a_recording(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.sigmf").write_bytes(b"a recording")
    assert run("generate", "--scene", *arguments) and cause in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"a recording"]
