import os
import signal
import socket
import time
from functools import partial

import pytest

from rfgrn import InputError, Workers
from rfgrn.workers import engines

NAMES = [str(number) for number in range(8)]


class Kept(dict):
    load, save = dict.get, dict.__setitem__


@pytest.fixture(params=["here", "processes", "cluster"])
def workers(request):
    if request.param == "cluster":
        return Workers(request.getfixturevalue("cluster").scheduler_address)
    return Workers(jobs=1 if request.param == "here" else 2)


@pytest.fixture
def squares(tmp_path):
    """Tasks that leave a file each time they finish. `trouble` is called first, with the task's name."""

    def square(name, trouble):
        trouble(name)
        (tmp_path / f"{name}-{time.monotonic_ns()}.ran").touch()
        return int(name) ** 2

    return lambda trouble=len: lambda name: partial(square, name, trouble)


def runs(folder):
    return sorted(path.name.split("-")[0] for path in folder.glob("*.ran"))


def test_results_come_in_order_though_tasks_finish_out_of_it(workers, squares, tmp_path):
    task = squares(lambda name: time.sleep(0.2 * (name == "0")))
    assert list(workers.run([*NAMES, "3"], task, Kept(), seconds=0)) == [0, 1, 4, 9, 16, 25, 36, 49, 9]
    assert runs(tmp_path) == NAMES


def test_an_interrupted_run_keeps_what_finished_and_the_next_does_only_the_rest(workers, squares, tmp_path):
    def fail(name):
        if name == "5":
            time.sleep(0.3)
            raise InputError("no fifth")

    kept = Kept()
    with pytest.raises(InputError, match="no fifth"):
        list(workers.run(NAMES, squares(fail), kept, seconds=0))
    finished = set(kept)
    assert finished >= set(NAMES[:4])
    assert list(workers.run(NAMES, squares(), kept, seconds=0)) == [number**2 for number in range(8)]
    assert [name for name in runs(tmp_path) if name in finished] == sorted(finished)


def test_a_killed_worker_loses_nothing_and_repeats_nothing(workers, squares, tmp_path):
    if workers.jobs == 1:
        pytest.skip("there is no worker to kill")

    def die_once(name):
        if name == "3" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            time.sleep(0.5)
            os.kill(os.getpid(), signal.SIGKILL)

    assert list(workers.run(NAMES, squares(die_once), Kept(), seconds=0)) == [n**2 for n in range(8)]
    assert (tmp_path / "died").exists() and runs(tmp_path) == NAMES


def test_a_task_that_always_kills_its_worker_ends_the_run_with_a_remedy():
    with pytest.raises(InputError, match="fewer jobs"):
        list(Workers(jobs=2).run(NAMES, lambda name: partial(os._exit, 1), Kept(), seconds=0))


@pytest.mark.parametrize(("seconds", "elsewhere"), [(0.1, False), (10, True)])
def test_processes_start_only_for_work_that_pays_for_them(monkeypatch, seconds, elsewhere):
    monkeypatch.setattr(engines, "cores", lambda: 2)
    processes = set(Workers().run(NAMES, lambda name: os.getpid, Kept(), seconds=seconds))
    assert (os.getpid() not in processes) == elsewhere


def test_an_address_without_a_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(engines, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{closed.getsockname()[1]}", "carrier-pigeon://127.0.0.1"):
            with pytest.raises(InputError, match="no Dask scheduler answers"):
                Workers(address).check()
