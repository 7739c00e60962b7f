import os
import signal
import stat
import subprocess
import sys

import pytest

from rfgrn.files import atomic_write

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files")


@pytest.fixture(params=["nameless", "named"])
def path(request, tmp_path, monkeypatch):
    """An old file, on a system with nameless files and on one without."""
    if request.param == "named":
        monkeypatch.setattr("rfgrn.files._open_nameless", lambda folder, mode: None)
    (tmp_path / "result").write_bytes(b"old")
    return tmp_path / "result"


def write(path):
    with atomic_write(path) as file:
        file.write(b"new")
        file.seek(0)
        assert file.read() == b"new"


def everything(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert everything(path.parent) == {"result": b"old"}


@linux
def test_a_kill_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "result").write_bytes(b"old")
    code = (
        "from rfgrn.files import *\nwith atomic_write('result') as f: f.write(bytes(10**6)); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], cwd=tmp_path, **pipes) as child:
        child.stdout.readline()
        child.kill()
    assert child.returncode == -signal.SIGKILL and everything(tmp_path) == {"result": b"old"}


@linux
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_permissions_are_kept_and_the_draft_is_private(path, mode):
    path.chmod(mode)
    with atomic_write(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_new_file_gets_the_usual_permissions(path):
    write(new := path.parent / "folder" / "new")
    assert new.stat().st_mode == path.stat().st_mode


@linux
def test_a_link_stays_a_link(path):
    (link := path.with_name("link")).symlink_to(path)
    write(link)
    assert link.is_symlink() and everything(path.parent) == {"result": b"new", "link": b"new"}


@linux
def test_a_pipe_or_a_redirected_stream_is_written_to_and_not_replaced(path):
    with path.open("ab") as redirected:
        write(f"/dev/fd/{redirected.fileno()}")
    os.mkfifo(pipe := path.with_name("pipe"))
    with open(pipe, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as reader:
        write(pipe)
        assert (reader.read(), path.read_bytes()) == (b"new", b"oldnew") and pipe.is_fifo()


def test_an_error_names_the_users_file_unless_it_is_not_the_writes(path):
    for unwritable in (path / "below", path.parent):
        with pytest.raises(OSError) as caught:
            write(unwritable)
        assert caught.value.filename == str(unwritable)
    with pytest.raises(BrokenPipeError) as caught, atomic_write(path):
        raise BrokenPipeError
    assert caught.value.filename is None
