"""What runs a task: this process or joblib's processes. An engine hands back a standard future."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple
from weakref import WeakSet

import cloudpickle

_IDLE_SECONDS = 60  # processes stay for the next batch, since each takes seconds to import torch
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_PREPARING = threading.Lock()  # a thread must not meet a package that another has half imported


class Engine(NamedTuple):
    """`width` tells how many tasks can run beside this process at present."""

    submit: Callable[[Callable[[], Any]], Future]
    width: Callable[[], int]


def cores() -> int:
    """How many this process may use, within the limits of its container and of OMP_NUM_THREADS."""
    from joblib import cpu_count

    from rfgrn.threads import allowed_threads

    return min(cpu_count(), allowed_threads())


@contextmanager
def this_process() -> Iterator[Engine]:
    """Each task runs as it is submitted."""

    def submit(work: Callable[[], Any]) -> Future:
        future: Future = Future()
        future.set_result(work())
        return future

    yield Engine(submit, lambda: 0)


@contextmanager
def processes(jobs: int) -> Iterator[Engine]:
    """Local processes, which share the cores out among them."""
    from joblib.externals.loky import get_reusable_executor

    threads = max(cores() // jobs, 1)
    lifeline, _ = _lifeline()
    executor = get_reusable_executor(jobs, timeout=_IDLE_SECONDS, initializer=_attend, initargs=(lifeline,))
    futures: WeakSet[Future] = WeakSet()

    def submit(work: Callable[[], Any]) -> Future:
        futures.add(future := executor.submit(run_pickled, threads, cloudpickle.dumps(work)))
        return future

    try:
        yield Engine(submit, lambda: jobs)
    finally:
        if not all(future.done() for future in futures):
            # loky's manager thread crashes if it is to kill while it has yet to take up a task.
            while not all(future.running() or future.done() for future in futures):
                time.sleep(0.001)
            executor.shutdown(kill_workers=True)


@cache
def _lifeline() -> tuple[Connection, Connection]:
    """A pipe that nobody writes to. On every system it closes when this process ends."""
    return Pipe(duplex=False)


def _attend(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and end when it is gone, however it went."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def run_pickled(threads: int, pickled: bytes) -> Any:
    """Run a task in a worker. The limits stay, since the worker's other threads may be running tasks too."""
    from threadpoolctl import threadpool_limits

    with _PREPARING:
        os.environ |= dict.fromkeys(_THREAD_VARIABLES, str(threads))  # for what the task has yet to import
        work = cloudpickle.loads(pickled)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)
        threadpool_limits(threads)
    return work()
