"""The list of public captures, and fetching from a server on loopback."""

import csv
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tools.fetch_captures import MANIFEST, fetch, main, read_manifest

PINNED, LATEST = "/owner/radio/abc123/iq/a%2Bb.cu8", "/owner/radio/HEAD/iq/a.json"


@pytest.fixture
def served():
    return {PINNED: b"samples", LATEST: b"{}"}


@pytest.fixture
def run(served, tmp_path, monkeypatch):
    """The command, on a list of one capture and its metadata. It returns the exit status."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in served else 404)
            self.end_headers()
            self.wfile.write(served.get(self.path, b""))

    lines = ["file,repository,commit,path,bytes,sha256,format,label"]
    for name, commit, kind, url in [("a+b.cu8", "abc123", "cu8", PINNED), ("a.json", "", "", LATEST)]:
        size, digest = len(served[url]), hashlib.sha256(served[url]).hexdigest()
        lines.append(f"set/radio/{name},owner/radio,{commit},iq/{name},{size},{digest},{kind},")
    (manifest := tmp_path / "list.csv").write_text("\n".join(lines))
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        options = [f"--manifest={manifest}", f"--server=http://127.0.0.1:{server.server_port}"]
        yield lambda *more: main([str(tmp_path), *options, *more])
        server.shutdown()


def test_files_are_fetched_once_and_labelled(run, served, tmp_path):
    assert run() == 0
    assert (tmp_path / "set/radio/a+b.cu8").read_bytes() == b"samples"
    (row,) = csv.DictReader((tmp_path / "set/labels.csv").read_text().splitlines())
    assert (row["file"], row["format"], "label" in row) == ("radio/a+b.cu8", "cu8", False)
    served.clear()
    assert run() == run("--check") == 0


@pytest.mark.parametrize("content", [b"sample", b"Samples", b"samples and more", None])
def test_a_changed_or_missing_source_is_reported_and_the_rest_is_fetched(
    run, served, tmp_path, capsys, content
):
    if content:
        served[PINNED] = content
    else:
        del served[PINNED]
    assert run() == 1
    assert ("another checksum" if content else "not fetched") in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "set/radio").iterdir()] == ["a.json"]


def test_a_local_file_that_differs_is_left_alone(run, tmp_path):
    assert run() == 0
    (path := tmp_path / "set/radio/a.json").write_text("edited")
    assert run() == 1
    assert path.read_text() == "edited"


def test_checking_writes_nothing(run, tmp_path):
    assert run("--check") == 1
    assert not (tmp_path / "set").exists()


def test_every_listed_file_has_a_source_a_credit_and_a_licence():
    rows = read_manifest(MANIFEST)
    assert len({row["file"] for row in rows}) == len(rows)
    assert all(row[key] for row in rows for key in ("repository", "path", "sha256", "credit", "licence"))


@pytest.mark.parametrize("name", ["captures", "more-captures"])
def test_the_public_captures_are_those_of_the_list(shared_data, name):
    rows = [row for row in read_manifest(MANIFEST) if row["file"].startswith(f"{name}/")]
    assert [row["file"] for row in rows if fetch(row, (shared_data / name).parent, None)] == []
