from dataclasses import replace

import numpy as np
import pytest

import rfgrn
from rfgrn.cli import main
from rfgrn.grn.recipe import IMAGE_RECIPES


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


@pytest.fixture(scope="session")
def image_grn(patterns):
    """Shared, so tests must not change it."""
    recipe = replace(IMAGE_RECIPES["default"], epochs=1, min_steps=40, head_share=0.4)
    return rfgrn.GRN(recipe, device="cpu").fit(*patterns(0, count=20))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """run(command): its status, output and errors, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run
