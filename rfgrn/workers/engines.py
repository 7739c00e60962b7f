"""What runs a task: this process, joblib's processes, or Dask. Each hands back a standard future."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakSet

from rfgrn import __version__
from rfgrn.errors import InputError
from rfgrn.extras import require

_IDLE_SECONDS = 60  # processes stay for the next batch, since each takes seconds to import torch
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 60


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
    executor = get_reusable_executor(
        jobs, timeout=_IDLE_SECONDS, initializer=_attend, initargs=(os.getpid(),)
    )
    futures: WeakSet[Future] = WeakSet()

    def submit(work: Callable[[], Any]) -> Future:
        futures.add(future := executor.submit(_held_to, threads, work))
        return future

    try:
        yield Engine(submit, lambda: jobs)
    finally:
        if not all(future.done() for future in futures):
            executor.shutdown(kill_workers=True)


@contextmanager
def cluster(address: str) -> Iterator[Engine]:
    """A Dask cluster, which gives each task one thread."""
    require("dask", "a scheduler")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there; give the address that `dask scheduler` prints"
        ) from error
    with client:
        _check_workers(client, address)
        executor = client.get_executor(pure=False)
        try:
            yield Engine(
                lambda work: executor.submit(_held_to, 1, work), lambda: sum(client.nthreads().values())
            )
        except KilledWorker as error:
            raise BrokenExecutor from error
        except CancelledError as error:
            raise InputError(f"{address}: the scheduler went away; start it, and run this again") from error


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise InputError(f"{address}: has no workers; start some with `dask worker {address}`") from error
    for worker, version in client.run(lambda: __import__("rfgrn").__version__, on_error="return").items():
        if version != __version__:
            raise InputError(f"{worker}: does not have rfgrn {__version__}; install that on every worker")


def _attend(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it is gone, however it went."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _held_to(threads: int, work: Callable[[], Any]) -> Any:
    """Run `work` in a worker. The limits stay, since the worker's other threads may be running tasks too."""
    from threadpoolctl import threadpool_limits

    os.environ |= dict.fromkeys(_THREAD_VARIABLES, str(threads))  # for what the task has yet to import
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    threadpool_limits(threads)
    return work()
