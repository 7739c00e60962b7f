"""The detector's parts against independent oracles."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from scipy import signal, stats

from rfgrn.checkpoint import Checkpoint
from rfgrn.progress import silent
from rfgrn.radio.box import Box
from rfgrn.radio.detection.cfar import References, structure_of
from rfgrn.radio.detection.networks import propose, shipped_weights
from rfgrn.radio.detection.spectra import noise_ceiling
from rfgrn.radio.detection.waterfall import N_FEATURES, pyramid
from rfgrn.radio.scenes import ARTEFACTS, Source
from tools.detector import graphs, tiles, training
from tools.quality.detection import matches


@pytest.mark.parametrize("looks", [1, 4, 30, 1000])
def test_the_threshold_is_no_looser_than_the_gamma_tail(looks):
    tail = stats.gamma.sf(noise_ceiling(looks, 7) * looks, looks)
    assert stats.norm.sf(9) < tail <= stats.norm.sf(7)


@pytest.mark.parametrize("overlapped", [False, True])
def test_every_waterfall_holds_the_capture_s_power_at_the_right_frequency(scene, overlapped):
    made = scene(1 << 17).add(np.ones(1 << 17), offset=0.2, snr_db=0)
    for waterfall in pyramid(made.samples, overlapped=overlapped):
        spectrum, frequencies = (
            waterfall.power.mean(0),
            (np.arange(waterfall.size) + 0.5) / waterfall.size - 0.5,
        )
        assert spectrum.mean() == pytest.approx(2, rel=0.02)
        near = abs(frequencies - 0.2) < 3 / waterfall.size
        assert np.average(frequencies[near], weights=spectrum[near] - 1) == pytest.approx(
            0.2, abs=0.05 / waterfall.size
        )


@pytest.mark.parametrize(("length", "width"), [(200, 0.5), (2000, 0.05), (20_000, 0.01)])
def test_the_cfar_test_passes_noise_no_more_often_than_it_says(scene, length, width):
    made, surprises = scene(1 << 20), []
    references = References(pyramid(made.samples, overlapped=True), [])
    for _ in range(1500):
        start = int(made.rng.integers((1 << 20) - length))
        surprises.append(
            references.contrast(Box(start, start + length, made.rng.uniform(-0.2, 0.2), width)).surprise
        )
    assert np.mean(np.array(surprises) > np.log(100)) < 0.01 < np.mean(np.array(surprises) > 0)


def test_structure_tells_modulation_from_filtered_noise(scene):
    made = scene(1 << 15)
    noise = signal.lfilter(signal.firwin(201, 0.6), 1, made.iq) + 0.3
    tested = {"noise": noise, "OFDM": made.ofdm(1 << 15, 1024, 0.6), "QPSK": made.qpsk(1 << 15, 0.5)}
    found = {name: structure_of(iq.astype(np.complex64), 0, 0.6) for name, iq in tested.items()}
    assert found["noise"].surprise < 5 and found["OFDM"].repetition > 30
    assert found["QPSK"].kurtosis < -0.5 and found["QPSK"].surprise > 30


def test_numpy_runs_the_network_that_torch_trains():
    features, weights = (
        np.random.default_rng(0).standard_normal((1, 16, 12, N_FEATURES), np.float32),
        shipped_weights(),
    )
    trained = propose(
        {name: torch.tensor(value) for name, value in weights.items()},
        torch.tensor(features),
        training.convolve,
    )
    np.testing.assert_allclose(propose(weights, features), trained, atol=2e-3)


def test_a_flipped_tile_is_that_of_the_mirrored_capture(scene):
    made = scene(1 << 15)
    made.add(made.qpsk(9000, 0.08), start=5000, offset=0.21, width=0.08)

    def tile(iq, offset):
        waterfall, sources = (
            pyramid(iq, overlapped=True)[2],
            [Source(Box(5000, 14_000, offset, 0.09, 20), "QPSK")],
        )
        features = waterfall.features(*map(np.arange, waterfall.cells.shape))
        return np.concatenate([features, tiles.targets_of(waterfall, sources, [100])], -1)[None]

    flipped = training.flipped(torch.tensor(tile(made.samples, 0.21)), time=False, frequency=True)
    np.testing.assert_allclose(flipped[..., 16:], tile(made.samples.conj(), -0.21)[..., 16:], atol=1e-3)


def test_both_networks_learn_from_generated_scenes():
    assert set(ARTEFACTS) < set(graphs.KINDS)
    pictures, examples = (
        [{name: torch.from_numpy(values) for name, values in shard.items()}]
        for shard in (tiles.shard(1, 12), graphs.shard(1, 12, shipped_weights()))
    )
    examples = training.Graphs(examples)
    for layers, loss_of in (
        (training.proposal_layers(), partial(training.proposal_loss, pictures)),
        (training.association_layers(examples), partial(training.association_loss, examples)),
    ):
        losses = []
        for steps in (1, 12):
            training.fit("test", layers, loss_of, steps, 0.05, Checkpoint(None, 0), silent)
            torch.manual_seed(0)
            losses.append(loss_of(layers.weights(), np.random.default_rng(0)))
        assert losses[1] < losses[0]


def test_the_benchmark_counts_a_split_and_a_merge_as_misses():
    truth = [
        Box(0, 9000, 0.1, 0.05),
        Box(0, 9000, -0.1, 0.05),
        Box(0, 9000, 0.3, 0.05),
        Box(0, 9000, 0.37, 0.05),
    ]
    rows = [
        Box(10, 8990, 0.1, 0.06),
        *(Box(at, at + 3000, -0.1, 0.05) for at in (0, 3000, 6000)),
        Box(0, 9000, 0.335, 0.13),
    ]
    assert [part.tolist() for part in matches(truth, rows)] == [[0, -1, -1, -1], [1, 3, 0, 0]]


def test_detection_does_not_import_torch():
    code = (
        "import sys, numpy; from rfgrn.radio.detection import find_signals;"
        "find_signals(numpy.ones(5000, 'c8')); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
