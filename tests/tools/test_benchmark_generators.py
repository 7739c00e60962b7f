"""The benchmarks' generators stay apart from rfgrn's own, and from all that trains a shipped model."""

import re
from pathlib import Path

import numpy as np

from tools.scenes import bands, match

ROOT = Path(__file__).resolve().parents[2]


def importers(paths, modules):
    pattern = re.compile(rf"^\s*(from|import) ({modules})\b", re.MULTILINE)
    return [path.name for path in paths if pattern.search(path.read_text(encoding="utf-8"))]


def test_only_the_scorer_imports_rfgrn():
    paths = [*ROOT.glob("tools/gnuradio/*.py"), *ROOT.glob("tools/scenes/*.py")]
    assert importers(paths, "rfgrn") == ["torchsig_match.py"]


def test_training_never_imports_them():
    paths = [*ROOT.glob("rfgrn/**/*.py"), *ROOT.glob("tools/detector/*.py"), ROOT / "tools/train_shipped.py"]
    assert importers(paths, r"tools(\.| import )(gnuradio|scenes)") == []


def test_a_seed_gives_the_same_scene_whose_truth_matches_itself():
    first, second = (bands.airliners(np.random.default_rng(0)) for _ in range(2))
    assert np.array_equal(first.x, second.x)
    assert first.truth == second.truth
    assert match.figures(first.truth[:20], first.truth[:10]) == (0.5, 1, 0.5)
