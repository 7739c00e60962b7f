"""File and class names stay text in the terminal, in CSV and in pages."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from rfgrn.cli import main
from tools.fuzzing.writers import model_bytes, sigmf_meta, tar_bytes, tone, write_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
NAME = "=cmd<script>é\x1b[2J\n\u202e\udcff"
SHOWN = r"=cmd<script>é\x1b[2J\n\u202e\udcff"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capture = np.random.default_rng(1).normal(0, 0.03, 40_000).astype("f4").view("c8")
    capture[8000:12_000] += tone(4000) * np.repeat([1, -1] * 100, 20)
    meta = sigmf_meta(annotations=[{"sample_start": 0, "label": NAME}], **{NAME: 1})
    pairs = {
        f"{base}.sigmf-{part}": held
        for base in (NAME, "b")
        for part, held in (("meta", meta), ("data", capture.tobytes()))
    }
    others = {"m": model_bytes(classes=[NAME, f"{NAME}2"]), "a.sigmf": tar_bytes(pairs), f"{NAME}.wav": b""}
    write_folder(".", pairs | others)
    np.savez("a.npz", x=np.ones((2, 2, 32)), y=[NAME, "b"], description=NAME, notes=[NAME])

    def run(*arguments):
        with pytest.raises(SystemExit):
            main(arguments)
        printed = "".join(capsys.readouterr())
        assert printed.replace("\n", "").isprintable()
        return printed

    return run


@pytest.mark.parametrize(
    "path", ["m", "a.npz", "a.sigmf", f"{NAME}.sigmf-meta", f"{NAME}.wav", "."], ids=ascii
)
def test_info_shows_names_as_escapes(run, path):
    assert "=cmd<script>é" in run("info", path)


def test_score_keeps_file_and_class_names_as_text_in_every_output(run):
    path = f"{NAME}.sigmf-meta"
    assert SHOWN in run(
        "score", path, f"{NAME}.wav", "--model", "m", "--csv", "a.csv", "--html", "a.html", "--annotate"
    )
    table, page = (Path(name).read_text(encoding="utf-8") for name in ("a.csv", "a.html"))
    cells = [cell for row in csv.reader(io.StringIO(table)) for cell in row if "cmd" in cell]
    assert len(cells) > 1 and all(cell.startswith(f"'{SHOWN}") for cell in cells)
    assert "<script" not in page and "\x1b" not in page and "=cmd&lt;script&gt;é" in page
    labels = {item["core:label"] for item in json.loads(Path(path).read_bytes())["annotations"]}
    assert NAME in labels
