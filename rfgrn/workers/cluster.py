"""A Dask cluster as an engine."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from socket import gethostname
from typing import Any

import cloudpickle

from rfgrn import __version__
from rfgrn.errors import InputError
from rfgrn.extras import require
from rfgrn.workers import engines

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60  # at the start, or after the last one has died
_OTHER_VERSION = f"does not have rfgrn {__version__}; install that on every worker"


@contextmanager
def cluster(address: str) -> Iterator[engines.Engine]:
    """Each task gets one thread."""
    require("dask", "a scheduler")
    from distributed import KilledWorker

    with _connected(address) as client:
        _width(client, address)
        _check_versions(client)
        try:
            yield engines.Engine(partial(_submit, client), partial(_width, client, address))
        except KilledWorker as error:
            raise BrokenExecutor from error


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """A client whose loss of the scheduler ends in one line, without the tracebacks that it would log."""
    from distributed import Client
    from distributed.comm import CommClosedError

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there; give the address that `dask scheduler` prints"
        ) from error
    log = logging.getLogger("distributed.client")
    with ExitStack() as stack:
        log.addFilter(in_touch := lambda *_: client.status == "running")
        stack.callback(log.removeFilter, in_touch)
        stack.callback(client.close)
        try:
            yield client
        except Exception as error:
            if in_touch() and not isinstance(error, CancelledError | CommClosedError) and _answers(client):
                raise
            raise InputError(f"{address}: the scheduler went away; start it, and run this again") from error


def _answers(client: Any) -> bool:
    """The client's status stays "running" for a while after the network has failed."""
    try:
        client.nthreads()
    except OSError:
        return False
    return True


def _submit(client: Any, work: Callable[[], Any]) -> Future:
    """The scheduler unpickles what it is sent. As bytes and a closure, that needs neither rfgrn nor torch.

    Dask's own executor is not used, since its futures never finish if the fetching of a result fails.
    """
    import dask

    module = engines.__name__

    def run(pickled: bytes) -> Any:
        if (rfgrn := import_module("rfgrn")).__version__ != __version__:  # it joined after the check of all
            raise rfgrn.InputError(f"{gethostname()}: {_OTHER_VERSION}")
        return import_module(module).run_pickled(1, pickled)

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):  # tasks carry data
        task = client.submit(run, cloudpickle.dumps(work), pure=False)
    return asyncio.run_coroutine_threadsafe(_fetch(client, task), client.loop.asyncio_loop)


async def _fetch(client: Any, task: Any) -> Any:
    """While the cluster holds a task, the death of its worker has even a finished one run again."""
    try:
        return await client.gather(task, asynchronous=True)
    finally:
        task.release()


def _width(client: Any, address: str) -> int:
    while not (threads := sum(client.nthreads().values())):
        try:
            client.wait_for_workers(1, timeout=_WORKERLESS_SECONDS)
        except TimeoutError as error:
            raise InputError(f"{address}: has no workers; start some with `dask worker {address}`") from error
    return threads


def _check_versions(client: Any) -> None:
    for worker, version in client.run(lambda: import_module("rfgrn").__version__, on_error="return").items():
        if version != __version__ and not isinstance(version, OSError):  # which means that it has just died
            raise InputError(f"{worker}: {_OTHER_VERSION}")
