import os
import signal
import stat
import subprocess
import sys

import pytest

from rfgrn.files import absolute_path, atomic_write

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files")


@pytest.fixture
def path(tmp_path):
    """An old file."""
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
def test_a_kill_leaves_the_old_file(tmp_path):
    (tmp_path / "result").write_bytes(b"old")
    code = (
        "from rfgrn.files import *\nwith atomic_write('result') as f: f.write(bytes(10**6)); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], cwd=tmp_path, **pipes) as child:
        child.stdout.readline()
        child.kill()
    assert child.returncode == -signal.SIGKILL and (tmp_path / "result").read_bytes() == b"old"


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
def test_a_pipe_is_refused_and_not_replaced(path):
    os.mkfifo(pipe := path.with_name("pipe"))
    with pytest.raises(OSError, match="Not a regular file"):
        write(pipe)
    assert pipe.is_fifo()


@linux
def test_an_absolute_path_goes_up_from_where_a_link_leads(tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a/b")
    assert absolute_path(tmp_path / "link/../x") == tmp_path / "a" / "x"
    assert absolute_path(tmp_path / "link/x") == tmp_path / "link" / "x"


def test_an_error_names_the_users_file_unless_it_is_not_the_writes(path):
    for unwritable in (path / "below", path.parent):
        with pytest.raises(OSError) as caught:
            write(unwritable)
        assert caught.value.filename == str(unwritable)
    with pytest.raises(BrokenPipeError) as caught, atomic_write(path):
        raise BrokenPipeError
    assert caught.value.filename is None
