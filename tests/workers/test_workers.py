import os
import socket
import subprocess
import sys
import time
import weakref
from functools import partial

import psutil
import pytest

from rfgrn import InputError, Workers
from rfgrn import workers as engines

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
    assert len(finished) >= 2  # the failing task was not handed out before
    assert list(workers.run(NAMES, squares(), kept, seconds=0)) == [number**2 for number in range(8)]
    assert [name for name in runs(tmp_path) if name in finished] == sorted(finished)


def test_a_killed_worker_loses_nothing_and_repeats_nothing(workers, squares, tmp_path):
    if workers.jobs == 1:
        pytest.skip("there is no worker to kill")

    def die_once(name):
        if name == "3" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            time.sleep(1)
            psutil.Process().kill()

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


def test_a_result_is_let_go_once_it_has_been_given():
    class Forgetful(dict):
        load, save = dict.get, lambda *_: None

    results = Workers().run(NAMES, lambda name: set, Forgetful(), seconds=0)
    first = weakref.ref(next(results))
    next(results)
    assert first() is None


def test_a_task_that_a_worker_cannot_unpickle_is_not_taken_for_its_death(workers):
    class Foreign:
        def __reduce__(self):
            return int, ("not installed",)

        def __call__(self):
            int("not installed")

    with pytest.raises(ValueError, match="not installed"):
        list(workers.run(NAMES, lambda name: Foreign(), Kept(), seconds=0))


def test_a_result_that_cannot_be_fetched_from_a_cluster_is_an_error_and_no_hang(cluster):
    class Foreign:
        def __reduce__(self):
            return int, ("not installed",)

    with (
        engines.cluster(cluster.scheduler_address) as engine,
        pytest.raises(ValueError, match="not installed"),
    ):
        engine.submit(Foreign).result(timeout=30)


def test_a_worker_of_another_version_computes_nothing_even_if_it_joins_late(cluster, monkeypatch):
    with engines.cluster(cluster.scheduler_address) as engine:
        monkeypatch.setattr(engines, "__version__", "0.0")
        with pytest.raises(InputError, match="install that on every worker"):
            engine.submit(int).result(timeout=30)
    with pytest.raises(InputError, match="install that on every worker"):
        Workers(cluster.scheduler_address).check()


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_processes_stop_quietly_just_after_they_were_given_work():
    with engines.processes(2) as engine:
        engine.submit(int).result()
        futures = [engine.submit(partial(time.sleep, 60)) for _ in range(4)]
    assert all(future.done() for future in futures)


PARENT = """
import os, time
from rfgrn import workers as engines
with engines.processes(1) as engine:
    print(engine.submit(os.getpid).result(), os.getpid(), flush=True)
    engine.submit(lambda: time.sleep(60)).result()
"""


def test_a_worker_ends_with_its_parent():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as launched:
        worker, parent = map(int, launched.stdout.readline().split())
        assert psutil.pid_exists(worker)
        psutil.Process(parent).kill()
        launched.communicate(timeout=30)  # the worker holds this pipe for as long as it lives


@pytest.fixture
def own_cluster():
    """One that a test may break. Its worker is a thread."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        yield cluster


def test_a_cluster_takes_a_large_task_quietly_and_forgets_it_once_done(own_cluster, recwarn, monkeypatch):
    monkeypatch.setattr(engines, "run_pickled", lambda threads, pickled: len(pickled))  # sets no limits here
    with engines.cluster(own_cluster.scheduler_address) as engine:
        future = engine.submit(partial(len, bytes(11 * 2**20)))
        assert future.result() > 11 * 2**20
        deadline = time.monotonic() + 30
        while own_cluster.scheduler.tasks and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not own_cluster.scheduler.tasks
    assert not [warning for warning in recwarn if "large graph" in str(warning.message)]


@pytest.mark.parametrize(("lost", "message"), [("workers", "has no workers"), ("scheduler", "went away")])
def test_a_cluster_that_falls_apart_ends_the_run_with_one_line(
    own_cluster, monkeypatch, caplog, lost, message
):
    monkeypatch.setattr(engines, "_WORKERLESS_SECONDS", 0.2)
    monkeypatch.setattr(engines, "_CONNECT_SECONDS", 2)
    monkeypatch.setattr(engines, "_POLL_SECONDS", 0.1)

    def task(name):
        own_cluster.sync(own_cluster.workers[0].close)
        if lost == "scheduler":
            own_cluster.sync(own_cluster.scheduler.close)
            own_cluster.shutdown_scheduler = False
        return int

    with pytest.raises(InputError, match=message):
        list(Workers(own_cluster.scheduler_address).run(["0"], task, Kept(), seconds=0))
    assert not [record for record in caplog.records if record.name == "distributed.client"]
