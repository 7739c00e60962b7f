import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import rfgrn
from rfgrn.cli import main
from rfgrn.grn.recipe import RECIPES, SURROGATES
from rfgrn.score.naming.prediction import Prediction
from rfgrn.sweep.settings import Settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# These are scripts, which the search for doctests must not import.
collect_ignore_glob = ["*/failing_writes.py", "*/keras/make.py"]


def pytest_configure(config):
    """The processes that run the tests side by side get a thread each."""
    if config.getoption("numprocesses"):
        os.environ["OMP_NUM_THREADS"] = "1"


class DataFolder:
    """`folder / name` is a path. It skips the test if that set is missing, but not if one of its files is."""

    def __init__(self, root):
        self.root = root

    def __truediv__(self, name):
        if not (self.root / (part := Path(name).parts[0])).is_dir():
            pytest.skip(f"RFGRN_DATA has no folder {part}")
        return self.root / name


@pytest.fixture(scope="session")
def shared_data(pytestconfig):
    """The public data in the folder that RFGRN_DATA names; tests that need it skip without it."""
    if not (name := os.environ.get("RFGRN_DATA")):
        pytest.skip("RFGRN_DATA is not set")
    if not (root := pytestconfig.invocation_params.dir / name).is_dir():
        pytest.fail(f"RFGRN_DATA is {name}, which is not a folder")
    return DataFolder(root)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. A killed one is replaced."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def draw():
    """Short frames of four classes that a few dozen steps can learn."""

    def draw(seed, classes=("BPSK", "CPFSK", "QAM16", "WBFM"), frames=60, snr_db=(-6, 14), length=64):
        return rfgrn.generate_dataset(
            classes, frames_per_cell=frames, snr_db=snr_db, length=length, seed=seed
        )

    return draw


@pytest.fixture(scope="session")
def tiny_recipe():
    return replace(RECIPES["default"], epochs=1, min_steps=60, max_components=3, max_rank=6)


@pytest.fixture(scope="session")
def lessons(draw):
    return draw(1, frames=200)


@pytest.fixture(scope="session")
def grn(lessons, tiny_recipe):
    """Shared, so tests must not change it."""
    return rfgrn.GRN(tiny_recipe, device="cpu").fit(lessons)


@pytest.fixture(scope="session")
def patterns():
    """Noisy uint8 images, channels last, of patterns that survive a shift and a mirror."""
    rows, columns = np.indices((12, 12)) // 2 % 2
    shapes = {"rows": rows, "columns": columns, "checks": rows ^ columns, "plain": 0 * rows + 0.5}

    def patterns(seed, count=40, classes=("rows", "columns", "checks")):
        rng, labels = np.random.default_rng(seed), np.tile(classes, count)
        contrast = rng.uniform(50, 110, (len(labels), 1, 1, 1))
        x = 100 + contrast * np.array([shapes[label] for label in labels])[..., None]
        return (x + rng.normal(0, 10, (*x.shape[:3], 3))).clip(0, 255).astype(np.uint8), labels

    return patterns


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """run(command, *more): its status, output and errors, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        return stop.value.code, *capsys.readouterr()

    return run


def fsk(rng, length, offset, amplitude=0.2):
    """2FSK of 20 samples a symbol, about 0.07 cycles a sample wide."""
    tones = np.repeat(rng.choice([-0.02, 0.02], length // 20 + 1), 20)[:length]
    return amplitude * np.exp(2j * np.pi * np.cumsum(tones + offset))


def scene(bursts, length, seed=0):
    """Noise with FSK bursts, each (start, length, offset) and perhaps an amplitude."""
    rng = np.random.default_rng(seed)
    iq = 0.02 * rng.standard_normal(2 * length, np.float32).view(np.complex64)
    for start, count, *shape in bursts:
        iq[start : start + count] += fsk(rng, count, *shape)
    return iq


def cu8(iq):
    return (iq.view(np.float32) * 128 + 128).clip(0, 255).astype(np.uint8).tobytes()


def write_sigmf(base, iq, captures=({"core:sample_start": 0},), annotations=(), **header):
    header = {"datatype": "cf32_le", "version": "1.2.0", "sample_rate": 1e6} | header
    document = {
        "global": {f"core:{key}": value for key, value in header.items()},
        "captures": captures,
        "annotations": annotations,
    }
    base.with_suffix(".sigmf-meta").write_text(json.dumps(document))
    iq.tofile(base.with_suffix(".sigmf-data"))
    return base.with_suffix(".sigmf-meta")


def any_name(samples, boxes, rate_hz):
    """A classifier for tests that are not about names."""
    return [Prediction("GFSK", "fsk", 0.9, (("CPFSK", 0.1),)) for _ in boxes]


@pytest.fixture(scope="session")
def make():
    return SimpleNamespace(scene=scene, cu8=cu8, sigmf=write_sigmf, any_name=any_name)


@pytest.fixture(scope="session")
def two_bursts():
    return scene([(20_000, 12_000, 0.2), (60_000, 16_000, -0.1)], 100_000)


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """The folder in which the command keeps finished results."""
    home = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return home / "rfgrn"


@pytest.fixture
def score(run, cache):
    """Run `rfgrn score` in an empty folder, for its status, output and errors."""
    return partial(run, "score")


@pytest.fixture(scope="session")
def light():
    return Settings(("fgsm",), psr_db=(-20,), attack_frames=20, certify_frames=0)


@pytest.fixture(scope="session")
def exam(draw):
    return draw(2, frames=15)


@pytest.fixture(scope="session")
def result(grn, lessons, exam, tiny_recipe):
    """Every attack on two models, whose names would be markup, a formula and mathematics."""
    from rfgrn import attacks  # these load torch, which many tests do without
    from rfgrn.sweep.attacks import METHODS

    softmax = rfgrn.GRN(replace(tiny_recipe.baseline(), min_steps=30)).fit(lessons)
    settings = Settings(psr_db=(-25, -12), attack_frames=48, certify_frames=4)
    with pytest.MonkeyPatch.context() as patch:  # tests/attacks has them at full strength
        patch.setitem(SURROGATES, "frames", replace(SURROGATES["frames"], min_steps=30))
        patch.setattr(attacks, "fit_universal", partial(attacks.fit_universal, steps=10))
        for name, effort in {
            "carlini-wagner": {"steps": 8, "searches": 2},
            "gradient-free": {"steps": 15},
        }.items():
            patch.setitem(
                METHODS, name, METHODS[name]._replace(attack=partial(METHODS[name].attack, **effort))
            )
        models = {"<script>$x^$é": grn, "=cmd()": softmax}
        return rfgrn.run_sweep(exam, models, settings, workers=rfgrn.Workers(jobs=1))
