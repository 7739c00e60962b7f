import shutil
import sys
from pathlib import Path

import pytest

from rfgrn.cli import main, overwriting
from rfgrn.grn.shipped import SHIPPED

THEIRS = ["set/a/0.cu8", "set/a/0.sigmf-meta", "set/x.safetensors", "set/report.html", "set/b/accuracy.csv"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in map(Path, THEIRS):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("theirs")

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    "command",
    [
        "train set --add --out set/a/0.cu8",
        "train set --out set/b/../x.safetensors",
        "train set/a/0.sigmf-meta --out set/a/0.cu8",
        "generate --out set/a/0.cu8",
        "sweep set --out set",
        "sweep set --out set/b",
        "score set --csv set/b/accuracy.csv",
        "score set --html set/report.html",
    ],
)
def test_no_command_replaces_a_file_of_the_users(run, command):
    status, err = run(command)
    assert status == 1 and "; give --" in err
    assert all(Path(path).read_text() == "theirs" for path in THEIRS)


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_a_link_does_not_hide_an_input_folder(run):
    Path("link").symlink_to("set")
    assert "in an input folder" in run("train link --out set/x.safetensors")[1]
    assert "in an input folder" in run("train set --out link/x.safetensors")[1]


def test_a_sweep_does_not_write_over_the_model_that_it_starts_from(run):
    Path("r").mkdir()
    shutil.copy(SHIPPED, "r/grn.safetensors")
    assert "could replace it" in run("sweep set --from r/grn.safetensors --out r")[1]


def test_earlier_outputs_are_known_under_any_name(run):
    assert [run("generate --out d --classes bpsk --frames 1 --snr 0")[0] for _ in range(2)] == [0, 0]
    assert overwriting.MODEL.wrote(SHIPPED) and not overwriting.MODEL.wrote(Path("d"))
    pages = [path.read_text() for path in SHIPPED.parent.glob("report/*.html")]
    for page in (text[text.index("<!doctype") :] for text in pages if "<!doctype" in text):
        Path("p").write_text(page)
        assert overwriting.PAGE.wrote(Path("p"))


def test_a_scene_and_the_reports_on_it_are_replaced_even_in_an_input_folder(run):
    Path("s").mkdir()
    for command in ("generate --scene --length 65536 --out s/a.sigmf", "score s --csv s/t --html s/p"):
        assert [run(command)[0] for _ in range(2)] == [0, 0]
    kinds = {"a.sigmf": overwriting.SCENE, "t": overwriting.SIGNALS, "p": overwriting.PAGE}
    for kind in (*kinds.values(), overwriting.MODEL, overwriting.DATA_SET, overwriting.ONNX):
        assert [kind.wrote(Path("s", name)) for name in kinds] == [kind is own for own in kinds.values()]


def test_an_hdf5_set_is_never_replaced_and_is_not_denied_to_be_a_data_set(run):
    command = "generate --out d.h5 --classes bpsk --frames 1 --snr 0"
    assert run(command)[0] == 0
    assert "d.h5: exists and is no .npz data set; give --out a new name" in run(command)[1]


def test_a_csv_capture_is_not_taken_for_an_earlier_table(run):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("I,Q\n0.1,0.2\n")
    assert run("score --csv a.csv b.csv --rate 1M")[0] == 1
    assert Path("a.csv").read_text() == "I,Q\n0.1,0.2\n"


def test_a_page_of_the_first_release_is_recognised(tmp_path):
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    (tmp_path / "old.html").write_text(f'<meta http-equiv="Content-Security-Policy" content="{policy}">')
    assert overwriting.PAGE.wrote(tmp_path / "old.html")
