import json
from types import SimpleNamespace

import numpy as np
import pytest

from rfgrn.cli import main
from rfgrn.score.pooling import Prediction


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


def any_name(samples, boxes):
    """A namer for tests that are not about names."""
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
def score(capsys, tmp_path, monkeypatch, cache):
    """Run `rfgrn score` in an empty folder, for its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def score(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["score", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return score
